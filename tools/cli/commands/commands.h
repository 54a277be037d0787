/* The commands. To add one, declare it here and give it a row in main.c.
 *
 * Each takes the arguments from its own name on, and returns the exit code.
 */
#ifndef TOOLS_CLI_COMMANDS_COMMANDS_H
#define TOOLS_CLI_COMMANDS_COMMANDS_H

int cli_fdk_command(int argc, char **argv);
int cli_tv_command(int argc, char **argv);
int cli_sart_command(int argc, char **argv);
int cli_sirt_command(int argc, char **argv);
int cli_cg_command(int argc, char **argv);
int cli_project_command(int argc, char **argv);
int cli_backproject_command(int argc, char **argv);
int cli_batch_command(int argc, char **argv);
int cli_info_command(int argc, char **argv);
int cli_calibrate_command(int argc, char **argv);
int cli_geometry_command(int argc, char **argv);
int cli_phantom_command(int argc, char **argv);
int cli_compare_command(int argc, char **argv);
int cli_devices_command(int argc, char **argv);

#endif
