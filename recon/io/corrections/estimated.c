#include "recon/io/corrections/estimated.h"

#include "conebeam/io/text.h"
#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/io/files/files.h"
#include "recon/io/text/json.h"
#include "recon/io/writers/format.h"

enum { NUMBER_SIZE = 32 };

cone_status cone_scan_keep_estimate(cone_scan *scan, const char *setting, json_t *found,
                                    cone_error *error) {
  scan->estimates = scan->estimates ? scan->estimates : json_object();
  return json_object_set_new(scan->estimates, setting, found) == 0 ? CONE_OK
                                                                   : cone_io_out_of_memory(error);
}

cone_status cone_scan_tell_numbers(cone_scan *scan, const char *setting, double *values,
                                   int32_t count, int digits, cone_error *error) {
  char text[CONE_MAX_SETTING_VALUES * NUMBER_SIZE] = "";
  int64_t length = 0;
  for (int32_t index = 0; index < count; ++index) {
    length += cone_io_print(text + length, NUMBER_SIZE, "%s%.*g", index ? "," : "", digits,
                            values[index]);
  }
  int32_t read = 0;
  CONE_TRY(cone_text_to_numbers(text, CONE_NUMBER_FINITE, values, count, &read, error));
  cone_log(&scan->host.logger, CONE_LOG_NOTICE, "as settings: `%s` %s", setting, text);
  return cone_scan_keep_estimate(scan, setting, cone_json_reals(values, count), error);
}
