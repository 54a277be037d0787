{
  global: cone_geometry_read_rtk_xml; cone_geometry_write_rtk_xml;
  local: *;
};
