/* The decoders of HDF5's chunks. A sample is named after its filter's number, and begins with the
 * filter's parameters. */
#include <stdlib.h>
#include <string.h>

#include "recon/io/readers/hdf5/filters.h"
#include "tests/fuzz/fuzzer.h"

enum { PARAMETER_COUNT = 5 };

cone_status fuzz_chunk(const fuzz_input *input, cone_error *error) {
  unsigned parameters[PARAMETER_COUNT];
  size_t length = 0;
  if (input->size > (int64_t)sizeof parameters) {
    size_t size = input->size - sizeof parameters;
    void *buffer = H5allocate_memory(size, 0);
    memcpy(parameters, input->bytes, sizeof parameters);
    memcpy(buffer, input->bytes + sizeof parameters, size);
    const H5Z_func_t decode = cone_io_hdf5_decoder((H5Z_filter_t)strtol(input->path, NULL, 10));
    length = decode(H5Z_FLAG_REVERSE, PARAMETER_COUNT, parameters, size, &size, &buffer);
    fuzz_require(length <= size, "a chunk fits its buffer");
    (void)H5free_memory(buffer);
  }
  return length ? CONE_OK : cone_error_set(error, CONE_INVALID_ARGUMENT, "the chunk is damaged");
}
