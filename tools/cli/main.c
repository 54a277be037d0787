#include <stdio.h>
#include <string.h>

#include "conebeam/version.h"
#include "tools/cli/base.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/terminal/interrupt.h"
#include "tools/cli/terminal/messages.h"

typedef struct command {
  const char *name;
  int (*run)(int argc, char **argv);
  const char *summary;
} command;

static const command commands[] = {
    {"fdk", cli_fdk_command, "reconstruct a volume"},
    {"tv", cli_tv_command, "reconstruct from few views, a limited arc or a low dose"},
    {"sart", cli_sart_command, "reconstruct by SART with ordered subsets"},
    {"sirt", cli_sirt_command, "reconstruct by SIRT"},
    {"cg", cli_cg_command, "reconstruct by conjugate gradients"},
    {"project", cli_project_command, "compute the projections of a volume"},
    {"backproject", cli_backproject_command, "backproject views with no filter"},
    {"batch", cli_batch_command, "reconstruct many scans"},
    {"info", cli_info_command, "say what a scan is, and what its reconstruction needs"},
    {"calibrate", cli_calibrate_command, "find the rotation axis, and write the geometry"},
    {"geometry", cli_geometry_command, "write the geometry file of a circular orbit"},
    {"phantom", cli_phantom_command, "draw a phantom, or simulate its projections"},
    {"compare", cli_compare_command, "measure how far one image is from another"},
    {"devices", cli_devices_command, "list the CPU and the GPUs"},
};

#define COMMAND_COUNT (sizeof commands / sizeof commands[0])

static void print_help(void) {
  printf("Usage: conebeam COMMAND [FLAGS]\n\n"
         "Turns cone-beam X-ray projections into a volume, on a GPU or the CPU.\n\nCommands:\n");
  for (size_t index = 0; index < COMMAND_COUNT; ++index) {
    printf("  %-13s%s\n", commands[index].name, commands[index].summary);
  }
  printf("\nExample:\n"
         "  conebeam geometry -n 180 -o geometry.xml\n"
         "  conebeam phantom -g geometry.xml -o projections.mha --size 128 --spacing 3.2\n"
         "  conebeam fdk -g geometry.xml -p . -r projections.mha -o volume.mha --size 128 "
         "--spacing 2\n\n"
         "'conebeam COMMAND --help' lists a command's flags, and 'conebeam --version' gives the "
         "version.\n");
}

static int dispatch(int argc, char **argv) {
  cone_error error;
  const char *name = argc > 1 ? argv[1] : "";
  for (size_t index = 0; index < COMMAND_COUNT; ++index) {
    if (strcmp(name, commands[index].name) == 0) {
      return commands[index].run(argc - 1, argv + 1);
    }
  }
  if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
    print_help();
    return CLI_EXIT_SUCCESS;
  }
  if (strcmp(name, "--version") == 0 || strcmp(name, "-V") == 0) {
    printf("conebeam %s\n", cone_version());
    return CLI_EXIT_SUCCESS;
  }
  if (argc > 1) {
    (void)cone_error_set(&error, CONE_INVALID_ARGUMENT,
                         "unknown command '%s'; see 'conebeam --help'", name);
  } else {
    (void)cone_error_set(&error, CONE_INVALID_ARGUMENT, "no command; see 'conebeam --help'");
  }
  return cli_fail(CLI_EXIT_USAGE, &error);
}

int main(int argc, char **argv) {
  const int exit_code = dispatch(argc, argv);
  cli_pass_on_interrupt();
  if (exit_code == CLI_EXIT_SUCCESS && (fflush(stdout) != 0 || ferror(stdout))) {
    cone_error error;
    (void)cone_error_set(&error, CONE_IO_ERROR, "the standard output cannot be written");
    return cli_fail(CLI_EXIT_FAILURE, &error);
  }
  return exit_code;
}
