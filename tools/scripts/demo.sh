# shellcheck shell=bash
# Part of tools/dev: simulates a scan of the Shepp-Logan head, reconstructs it and measures the error.

# run_demo PROGRAM...: works in the current folder.
run_demo() {
  local grid=(--size 256 --spacing 1) TIMEFORMAT="Reconstructed in %2R s, files included."
  echo "Simulating 360 views of 384 x 384 pixels."
  "$@" geometry -n 360 --sid 1000 --sdd 1536 -o geometry.xml &&
    "$@" phantom -g geometry.xml -o projections.mha --size 384 --spacing 1.1 &&
    "$@" phantom -o phantom.mha "${grid[@]}" &&
    "$@" phantom -o brain.mha "${grid[@]}" --ellipsoid 0,0,0,78,104,104,1 || return

  echo "Reconstructing 256 x 256 x 256 voxels."
  time "$@" fdk -v -g geometry.xml -p . -r '^projections\.mha$' "${grid[@]}" \
    -o volume.mha --preview slices.png || return

  # Most of the whole error lies on the skull's edges, which no detector resolves.
  echo "Against the whole phantom:"
  "$@" compare volume.mha phantom.mha || return
  echo "Inside the skull:"
  "$@" compare volume.mha phantom.mha --mask brain.mha --tolerance 0.02 || return
  echo "Wrote $PWD/volume.mha and $PWD/slices.png."
}

command_demo() (
  command_build --show_result=0 && mkdir -p "$ROOT/out/demo" && cd "$ROOT/out/demo" &&
    run_demo "$ROOT/bazel-bin/tools/cli/conebeam"
)
