/* Every setting of a scan and its job. A row here is a field of cone_options, a flag of the command
 * line, a keyword in Python, and a part of the job's fingerprint.
 *
 *   SETTING(name, form, role, default, name of the value, help)
 *
 * options.c has the forms. The role says what a setting bears on:
 *
 *   SCAN    the views or the geometry, and so the volume
 *   VOLUME  the volume alone, which cone_scan_update may change
 *   FEED    how the views arrive; it leaves the volume as it is
 *   RUN     how the job is run; it changes the volume by rounding at most
 *
 * A default is the value of a setting that is not given, and giving it changes no fingerprint. NONE
 * says that giving any value differs from giving none. A number or a list whose value's name ends
 * in "|auto" also takes that word, which sets cone_setting.is_auto.
 *
 * This file is included once for each use of the list, so it has no guard.
 */
/* clang-format off */
#define GROUP "Files"
SETTING(geometry, PATH, SCAN, NONE, "FILE", "RTK geometry XML")
SETTING(path, PATH, SCAN, NONE, "FOLDER", "the folder of the projections")
SETTING(regexp, TEXT, SCAN, NONE, "PATTERN",
        "a regular expression that their names contain; they go in natural order")
SETTING(submatch, ONE(INDEX), SCAN, NONE, "N",
        "order them by this group of the match instead; 0 is the whole match")
SETTING(nsort, SWITCH, SCAN, NONE, NULL, "order them by the match as a number")
SETTING(channel, CHOICE, SCAN, 0, "grey|red|green|blue",
        "what to read of colour images (default grey: all three must be equal)")
SETTING(raw_size, LIST(COUNT, 2, 2), SCAN, NONE, "COLUMNS,ROWS",
        "the size of a view in files of bare pixels")
SETTING(raw_type, CHOICE, SCAN, NONE, "uint8|uint16|int16|uint32|int32|float32|float64",
        "the type of those pixels")
SETTING(raw_header, ONE(INDEX), SCAN, 0, "BYTES", "how much to skip at the start of each such file")
SETTING(raw_big_endian, SWITCH, SCAN, NONE, NULL, "their most significant byte comes first")
SETTING(output, PATH, RUN, NONE, "FILE", "the volume, in the format that its extension names")
SETTING(preview, PATH, RUN, NONE, "FILE.png", "also write a picture of the three central slices")
#undef GROUP

#define GROUP "While scanning"
SETTING(watch, SWITCH, FEED, NONE, NULL,
        "take each view as the scanner writes it, until all of the geometry's have come")
SETTING(watch_views, ONE(COUNT), FEED, NONE, "N",
        "how many will come, for a plain folder with no list of angles")
SETTING(watch_quiet, ONE(NOT_NEGATIVE), FEED, 0.5, "SECONDS",
        "how long a file must stay unchanged to count as complete (default 0.5)")
SETTING(watch_timeout, ONE(POSITIVE), FEED, 3600, "SECONDS",
        "give up after this long with no new file (default 3600)")
#undef GROUP

#define GROUP "A scan folder: what its metadata lack, or have wrong"
SETTING(sid, ONE(POSITIVE), SCAN, NONE, "MM", "the distance from the source to the rotation axis")
SETTING(sdd, ONE(POSITIVE), SCAN, NONE, "MM", "the distance from the source to the detector")
SETTING(parallel, SWITCH, SCAN, NONE, NULL, "the beam is parallel, and needs neither")
SETTING(pixel, LIST(POSITIVE, 1, 2), SCAN, NONE, "MM[,MM]",
        "the pitch of the columns, and of the rows if it differs")
SETTING(axis, CHOICE, SCAN, 0, "vertical|horizontal",
        "how the rotation axis lies in the images (default vertical)")
SETTING(axis_offset, ONE(FINITE), SCAN, NONE, "PIXELS",
        "how far past the middle column (or row) it lies, before any binning")
SETTING(axis_tilt, ONE(FINITE), SCAN, NONE, "DEGREES", "how far it leans clockwise in the images")
SETTING(axis_lean, ONE(FINITE), SCAN, NONE, "DEGREES",
        "laminography: how far its top leans away from the source, from square to the beam")
SETTING(arc, ONE(FINITE), SCAN, NONE, "DEGREES",
        "the number of views times the step between them (default 360)")
SETTING(first_angle, ONE(FINITE), SCAN, NONE, "DEGREES", "the angle of the first view (default 0)")
SETTING(angles, PATH, SCAN, NONE, "FILE", "a list of each view's angle, or one in HDF5 as FILE:PATH")
SETTING(clockwise, SWITCH, SCAN, NONE, NULL, "the object turns clockwise, seen from above")
SETTING(counterclockwise, SWITCH, SCAN, NONE, NULL,
        "it turns the other way (the default without metadata)")
SETTING(helix, ONE(FINITE), SCAN, NONE, "MM|auto",
        "a helical scan: how far the object rises in each turn, negative if it sinks; auto measures it")
SETTING(detector_radius, ONE(NOT_NEGATIVE), SCAN, NONE, "MM",
        "the detector is bent to a cylinder, often of the radius `sdd`; `pixel` is along its arc")
SETTING(vectors, PATH, SCAN, NONE, "FILE",
        "ASTRA's 12 numbers for each view, in place of all of these")
SETTING(mirror, SWITCH, SCAN, NONE, NULL, "the volume would be a mirror image; reflect it in x")
SETTING(dataset, TEXT, SCAN, NONE, "PATH", "the frames in an HDF5 file, or the group that has them")
SETTING(sinograms, SWITCH, SCAN, NONE, NULL,
        "each image is one row of the detector, and each of its rows is from one view")
SETTING(ignore, TEXT, SCAN, NONE, "NAME,...", "reconstruct without metadata that would be refused")
#undef GROUP

#define GROUP "From readings to line integrals, in this order"
SETTING(newspacing, LIST(POSITIVE, 1, 3), SCAN, NONE, "U,V",
        "the pixel pitch in mm, in place of the files'")
SETTING(neworigin, LIST(FINITE, 1, 3), SCAN, NONE, "U,V",
        "the position of the first pixel in mm; TIFF and PNG files say 0,0")
SETTING(newdirection, LIST(FINITE, 9, 9), SCAN, NONE, "M1,...,M9",
        "the direction matrix, row by row")
SETTING(lowercrop, LIST(INDEX, 1, 3), SCAN, NONE, "I,J,K", "drop the first columns, rows and views")
SETTING(uppercrop, LIST(INDEX, 1, 3), SCAN, NONE, "I,J,K", "drop the last columns, rows and views")
SETTING(radius, LIST(INDEX, 1, 3), SCAN, NONE, "I,J,K",
        "replace outliers by the median of a box of this half-size")
SETTING(multiplier, ONE(NOT_NEGATIVE), SCAN, 1, "X",
        "standard deviations that make an outlier (default 1)")
SETTING(binning, LIST(COUNT, 1, 3), SCAN, NONE, "I,J,K",
        "average blocks of pixels; missing components are 1")
SETTING(spr, ONE(NOT_NEGATIVE), SCAN, 0, "X",
        "subtract scatter, given its ratio to the primary beam")
SETTING(nonneg, ONE(FINITE), SCAN, NONE, "LEVEL", "the lowest reading after that (default 20)")
SETTING(airthres, ONE(FINITE), SCAN, 32000, "LEVEL",
        "brighter readings are air, which does not scatter (default 32000)")
SETTING(i0, ONE(NOT_NEGATIVE), SCAN, NONE, "LEVEL",
        "the open beam's reading (default 65535 for uint16; other types are taken as line "
        "integrals); 0 estimates it in each view, and scales any flats to it")
SETTING(idark, ONE(FINITE), SCAN, NONE, "LEVEL", "the reading with no beam (default 0)")
SETTING(nolineint, SWITCH, SCAN, NONE, NULL, "take no logarithm")
SETTING(wpc, LIST(FINITE, 1, CONE_MAX_POLYNOMIAL_TERMS), SCAN, NONE, "C0,C1,...",
        "a polynomial of the line integrals, against beam hardening")
#undef GROUP

#define GROUP "Corrections"
SETTING(flat, PATH, SCAN, NONE, "IMAGES",
        "the open beam: a file, a folder, a quoted pattern such as 'flat_*.tif', or FILE:PATH in HDF5; averaged")
SETTING(dark, PATH, SCAN, NONE, "IMAGES", "the same with no beam")
SETTING(defects, PATH, SCAN, NONE, "IMAGE",
        "interpolate over the pixels that are not 0 in this image")
SETTING(remove_outliers, ONE(POSITIVE), SCAN, NONE, "X",
        "replace a line integral that is further than this from the median about it")
SETTING(beam_hardening, LIST(FINITE, 2, CONE_MAX_POLYNOMIAL_TERMS), SCAN, NONE, "C0,C1,...|auto",
        "a line integral p becomes C0 + C1 p + C2 p^2 + ...; 0,1 turns a scanner's off, and auto "
        "finds the one that removes the cupping")
SETTING(normalise, SWITCH, SCAN, NONE, NULL,
        "even out a source that flickers, by the air in each view or else by the views' sums")
SETTING(source_levels, PATH, SCAN, NONE, "FILE",
        "the source's output in each view, as a share of the open beam: a list, or a report")
SETTING(paganin, SWITCH, SCAN, NONE, NULL,
        "retrieve the phase by Paganin's filter, which is by default as strong as the fringes show")
SETTING(delta_beta, ONE(POSITIVE), SCAN, NONE, "X", "`paganin` for a material of this delta / beta")
SETTING(energy, ONE(POSITIVE), SCAN, NONE, "KEV", "of the photons, for that (default: the scan's)")
SETTING(propagation, ONE(POSITIVE), SCAN, NONE, "MM",
        "from the object to the detector, for that (default: the scan's)")
SETTING(paganin_length, ONE(NOT_NEGATIVE), SCAN, NONE, "MM",
        "`paganin` with a filter of this length, in place of those three")
SETTING(hounsfield, ONE(POSITIVE), VOLUME, NONE, "WATER",
        "give Hounsfield units, for this attenuation of water in 1/mm")
#undef GROUP

#define GROUP "An object that moves"
SETTING(signal, PATH, SCAN, NONE, "FILE", "each view's phase in the cycle, from 0 and below 1")
SETTING(dvf, PATH, SCAN, NONE, "FILE",
        "compensate the motion: a 4-D image of displacements in mm, with frames over one cycle")
SETTING(phases, ONE(COUNT), VOLUME, NONE, "N",
        "make N volumes instead, NAME_phase0 and on, each from the views nearest to its phase")
#undef GROUP

#define GROUP "The volume"
SETTING(size, LIST(COUNT, 1, 3), VOLUME, NONE, "A,B,C",
        "the number of voxels; missing components copy the first (default 256)")
SETTING(dimension, LIST(COUNT, 1, 3), VOLUME, NONE, "A,B,C", "the old name of `size`")
SETTING(spacing, LIST(POSITIVE, 1, 3), VOLUME, NONE, "A,B,C",
        "their size in mm; missing components copy the first (default 1)")
SETTING(origin, LIST(FINITE, 1, 3), VOLUME, NONE, "X,Y,Z",
        "the centre of the first voxel (default: the volume is centred)")
SETTING(direction, LIST(FINITE, 9, 9), VOLUME, NONE, "M1,...,M9",
        "a matrix, row by row, whose columns are the volume's axes")
SETTING(like, PATH, VOLUME, NONE, "FILE", "take all of these from an image")
#undef GROUP

#define GROUP "The filter"
SETTING(window, CHOICE, VOLUME, CONE_WINDOW_RAM_LAK, "ram-lak|shepp-logan|cosine|hamming|hann",
        "the window of the ramp filter (default ram-lak)")
SETTING(cutoff, ONE(POSITIVE), VOLUME, 1, "X",
        "where it ends, as a share of the Nyquist frequency (default 1)")
SETTING(hann, ONE(NOT_NEGATIVE), VOLUME, 0, "X", "short for `window` hann `cutoff` X; 0 is off")
SETTING(hannY, ONE(NOT_NEGATIVE), VOLUME, 0, "X",
        "the cut-off of a Hann window along the rotation axis")
SETTING(average_voxels, SWITCH, VOLUME, NONE, NULL,
        "give a voxel that is larger than the pixels the mean over its box, for less noise")
SETTING(pad, ONE(NOT_NEGATIVE), VOLUME, 0, "X|auto",
        "for a truncated object: extend each row by this share of its width, or as the object "
        "seems to go on")
SETTING(pad_object, LIST(FINITE, 1, 5), VOLUME, NONE, "MU,X,Y,ASPECT,DEGREES",
        "`pad` as a uniform ellipse of this attenuation, centre and shape would go on")
SETTING_AS(short_gap, "short", ONE(NOT_NEGATIVE), VOLUME, 20, "DEGREES",
           "a gap this large makes a short scan (default 20; above 360: never)")
SETTING(nodisplaced, SWITCH, VOLUME, NONE, NULL,
        "do not weight a shifted detector as a half-fan scan")
SETTING(rtk_weights, SWITCH, VOLUME, NONE, NULL,
        "weight the views as RTK does, also where that gives wrong values")
SETTING(method, CHOICE, VOLUME, CONE_METHOD_DIRECT,
        "direct|auto|hierarchical|fdk|sart|sirt|cg|tv|backproject|project",
        "direct, the default, is FDK; hierarchical is faster for large jobs, and auto takes it "
        "where it is. The rest are as the commands of those names")
SETTING(hardware, CHOICE, RUN, CONE_HARDWARE_AUTO, "auto|cpu|cuda|reference",
        "where to compute (default auto: a GPU if there is one)")
SETTING(precision, CHOICE, VOLUME, CONE_PRECISION_MIXED, "mixed|single",
        "mixed, the default, lets a GPU hold filtered views in 16 bits")
SETTING(threads, ONE(COUNT), RUN, NONE, "N", "default: one a processor")
SETTING(kernel, TEXT, RUN, NONE, "NAME", "force a backprojection kernel (default: the fastest)")
#undef GROUP

#define GROUP "The projector and the solvers"
SETTING(input, PATH, VOLUME, NONE, "FILE",
        "the volume to project, or for a solver the one to start from; it gives the grid too")
SETTING(fp, CHOICE, RUN, 0, "Joseph|CudaRayCast", "the forward projector; both words mean Joseph's")
SETTING(bp, CHOICE, VOLUME, NONE,
        "VoxelBasedBackProjection|Joseph|Weighted|CudaVoxelBased|CudaBackProjection|CudaRayCast",
        "the backprojector: voxel-driven as in RTK, the projector's exact transpose, or "
        "voxel-driven and weighted to be near that; the Cuda words mean the default")
SETTING(defaults, CHOICE, VOLUME, NONE, "conebeam|rtk",
        "whose defaults hold for the rest (default: RTK's with `path`, but for tv; else conebeam's)")
SETTING(niterations, ONE(INDEX), VOLUME, NONE, "N",
        "the most passes (default: 10, for sirt 100, for tv 20; RTK's: 5)")
SETTING(tolerance, ONE(NOT_NEGATIVE), VOLUME, NONE, "X",
        "stop after a pass that changes the volume by less than this share (default: for tv 0.002, "
        "else 0)")
SETTING(start, CHOICE, VOLUME, 0, "auto|zero|fdk|sart",
        "what to start from (default auto: for tv FDK if it takes the orbit, for the others zero)")
SETTING(nsubsets, ONE(COUNT), VOLUME, NONE, "N",
        "the number of subsets of the views (default: a tenth of the views, and at most 10)")
SETTING(nprojpersubset, ONE(COUNT), VOLUME, NONE, "N", "or the views in each (RTK's default: 1)")
SETTING(lambda, ONE(POSITIVE), VOLUME, NONE, "X", "the factor on each step (default 1; RTK's: 0.3)")
SETTING(positivity, SWITCH, VOLUME, NONE, NULL, "allow no negative attenuation (the default)")
SETTING(no_positivity, SWITCH, VOLUME, NONE, NULL, "allow it (RTK's default)")
SETTING(strength, ONE(POSITIVE), VOLUME, 1, "X",
        "a factor on the penalty that the data suggest; more is smoother (default 1)")
SETTING(beta, ONE(POSITIVE), VOLUME, NONE, "X", "the penalty itself (default: from the data)")
SETTING(delta, ONE(POSITIVE), VOLUME, NONE, "X",
        "smaller steps between voxels, in 1/mm, count as noise (default: from the data)")
SETTING(tikhonov, ONE(NOT_NEGATIVE), VOLUME, 0, "X", "the weight of the volume's squared norm")
SETTING(gamma, ONE(NOT_NEGATIVE), VOLUME, 0, "X", "the weight of its gradient's squared norm")
SETTING(mask, PATH, VOLUME, NONE, "FILE", "an image like the volume, 0 where that must stay 0")
SETTING(weights, PATH, VOLUME, NONE, "FILE", "an image like the projections: each pixel's weight")
SETTING(count_weights, SWITCH, VOLUME, NONE, NULL,
        "weight each pixel by its transmission, which suits a low dose")
SETTING(grow, SWITCH, VOLUME, NONE, NULL,
        "solve on a grid that holds all that the rays cross, and then crop it (the default)")
SETTING(no_grow, SWITCH, VOLUME, NONE, NULL, "solve on the grid as it is given (RTK's default)")
SETTING(save_every, ONE(NOT_NEGATIVE), RUN, NONE, "SECONDS",
        "save a pass for `resume` this often (default: so that it takes a twentieth of the time)")
#undef GROUP

#define GROUP "Estimated from the projections"
SETTING(auto_centre, SWITCH, SCAN, NONE, NULL,
        "find the axis, its tilt and the direction of rotation (default for a folder whose "
        "metadata give no offset)")
SETTING(no_auto_centre, SWITCH, SCAN, NONE, NULL, "use the geometry as it is given")
SETTING(keep_tilt, SWITCH, SCAN, NONE, NULL, "do not seek the tilt")
SETTING(keep_direction, SWITCH, SCAN, NONE, NULL, "do not check the direction of rotation")
SETTING(rings, SWITCH, SCAN, NONE, NULL,
        "subtract the detector's fixed pattern, which shows as rings")
SETTING(ring_window, ONE(COUNT), SCAN, 9, "N",
        "`rings` for stripes under half this odd number of pixels (default 9)")
#undef GROUP

#define GROUP "Drift and metal"
SETTING(drift, SWITCH, SCAN, NONE, NULL, "find how far the image has moved in each view, and undo it")
SETTING(save_shifts, PATH, RUN, NONE, "FILE", "list the shifts that `drift` finds")
SETTING(shifts, PATH, SCAN, NONE, "FILE", "undo the shifts of such a list")
SETTING(metal, SWITCH, SCAN, NONE, NULL, "remove the streaks that metal casts")
SETTING(metal_threshold, ONE(POSITIVE), SCAN, NONE, "X",
        "`metal` for the voxels above this attenuation in 1/mm (default: from the scan)")
#undef GROUP

#define GROUP "Checks"
SETTING(strict, SWITCH, RUN, NONE, NULL, "fail, and write no volume, if a check gives a warning")
SETTING(no_checks, SWITCH, SCAN, NONE, NULL, "do not test the scan against its views")
SETTING(skip_views, RANGES, SCAN, NONE, "N,FIRST-LAST,...",
        "leave out these views, counted from 0; the weights follow")
#undef GROUP

#define GROUP "A part of the volume"
SETTING(bin, ONE(COUNT), SCAN, 1, "N", "average blocks of N x N pixels; a folder's voxels grow alike")
SETTING(region, LIST(INDEX, 4, 4), VOLUME, NONE, "X0,X1,Y0,Y1",
        "only these voxels of each slice, counted from 0, both ends included")
SETTING(slices, LIST(INDEX, 1, 2), VOLUME, NONE, "FIRST[,LAST]", "only these slices")
SETTING(fov, SWITCH, VOLUME, NONE, NULL, "zero what is outside the field of view")
#undef GROUP

#define GROUP "Devices and memory"
SETTING(device, DEVICES, RUN, NONE, "N,N|all",
        "the GPUs that share the work (default: $CUDA_DEVICE, or the best one)")
SETTING(memory, BYTES, RUN, NONE, "SIZE",
        "host memory to use, such as 256M or 8G (default: half of what is free)")
SETTING(device_memory, BYTES, RUN, NONE, "SIZE",
        "memory to use on each GPU (default: nine tenths of what is free)")
SETTING(slab_slices, ONE(COUNT), RUN, NONE, "N",
        "slices to make at a time (default: to suit the memory)")
SETTING(resume, SWITCH, RUN, NONE, NULL, "go on from the last slab or pass that the same job saved")
#undef GROUP

#define GROUP "Storing the volume"
SETTING(format, TEXT, VOLUME, NONE, "NAME",
        "tiff-stack, png-stack, dicom or zarr, for a folder whose name does not tell")
SETTING(type, CHOICE, VOLUME, 0, "float32|uint16|int16",
        "of the voxels (default: float32; DICOM and PNG have 16 bits, and Hounsfield units a sign)")
SETTING(range, LIST(FINITE, 2, 2), VOLUME, NONE, "LOW,HIGH",
        "write uint16, with these values as 0 and 65535 (default: the extremes)")
SETTING(patient_position, CHOICE, VOLUME, CONE_IO_NO_PATIENT, "none|HFS|HFP|FFS|FFP",
        "give DICOM the axes of a patient who lay head or feet first, supine or prone")
SETTING(report, PATH, RUN, NONE, "FILE",
        "where the JSON report goes (default: the output's name and .json)")
#undef GROUP
/* clang-format on */
