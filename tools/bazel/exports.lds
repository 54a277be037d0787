{
  global: cone_*;
  local: *;
};
