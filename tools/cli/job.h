/* One reconstruction: parsed from arguments, then loaded, then run. No step exits.
 *
 * The flags come in groups, one file each. A group has its own struct of options, and takes part in
 * the stages of loading that concern it. To add one, declare it below and give it a row in job.c.
 */
#ifndef TOOLS_CLI_JOB_H
#define TOOLS_CLI_JOB_H

#include <stddef.h>

#include "conebeam/image.h"
#include "conebeam/settings.h"
#include "recon/io/files/file_list.h"
#include "recon/io/scan/data.h"
#include "tools/cli/flags/parser.h"
#include "tools/cli/terminal/messages.h"

/* Within a stage, the groups take their turns in the order of the table in job.c. */
typedef enum cli_stage {
  CLI_STAGE_CHECK,     /* part of parsing: check the flags and set the job's fields; read no file */
  CLI_STAGE_OPEN,      /* fill what is still missing of scan.stack and scan.geometry */
  CLI_STAGE_PREPARE,   /* stack steps and corrections; afterwards the view counts must agree */
  CLI_STAGE_GRID,      /* set or narrow the grid, whose size is 0 until a group sets it */
  CLI_STAGE_CALIBRATE, /* whatever reads many views: open-beam levels, the axis, rings */
  CLI_STAGE_COUNT
} cli_stage;

typedef struct cli_job cli_job;

typedef cone_status cli_step(void *options, cli_job *job, cone_error *error);

typedef struct cli_group {
  const char *title; /* its heading in the help */
  const cli_flag *flags;
  size_t options_size;              /* the job allocates the options, zeroed */
  cli_step *steps[CLI_STAGE_COUNT]; /* each may be NULL */
  void (*release)(void *options);   /* frees what the options own; may be NULL */
} cli_group;

#define CLI_MAX_GROUPS 16

/* Text points into the arguments, which must outlive the job. */
struct cli_job {
  /* Set by parsing */
  int argc;
  char **argv;
  cli_words words;              /* if words.answered, the help was printed and the job is empty */
  const char *folder;           /* SCAN_FOLDER: the first word, or NULL */
  const char *geometry_path;    /* --geometry, or NULL */
  const char *projections_path; /* --path, or NULL */
  cone_io_file_pattern pattern; /* --regexp (or NULL), --submatch and --nsort */
  const char *output;           /* --output, or NULL */
  const char *preview;          /* --preview, or NULL */
  int grid_given;               /* nonzero if a flag of cli_volume_group was given */
  int growing;         /* --watch: views are still to come, and cli_watch_group opens the stack */
  int open_beam_given; /* nonzero if a flag says what the open beam is, or is not */
  int dark_given;      /* the same for the dark level */
  cone_fdk_settings settings; /* its corrections are the scan's, and its logger is `log` */
  cli_log log;

  /* Set by loading */
  cone_io_scan scan;
  cone_grid grid;
  int bad_usage; /* set by a step whose failure deserves exit code 2, and by failed parsing */

  /* For estimates.h */
  const struct cli_ranks *ranks; /* the processes that load the job together, or NULL */
  int failure_is_agreed;

  /* Private to job.c */
  int next_stage;
  int group_count;
  const cli_group *groups[CLI_MAX_GROUPS];
  void *options[CLI_MAX_GROUPS];
};

/* The groups, in their order. */
extern const cli_group cli_projections_group; /* -g, -p, -r, -o: opens what they name */
extern const cli_group cli_watch_group;       /* --watch: a stack that waits for its files */
extern const cli_group cli_folder_group;      /* SCAN_FOLDER, --sid: opens it */
extern const cli_group cli_corrections_group; /* --flat, --dark, --defects and the like */
extern const cli_group cli_readings_group;    /* rtkfdk's cropping, binning, --i0 and the like */
extern const cli_group cli_field_group;       /* no flags: a folder's default grid */
extern const cli_group cli_volume_group;      /* --size; amends a grid that is set already */
extern const cli_group cli_calibration_group; /* --auto-centre, --rings */
extern const cli_group cli_region_group;      /* --bin, --slices, --fov; must follow calibration */
extern const cli_group cli_filter_group;      /* the ramp, the weights, the hardware */
extern const cli_group cli_run_group;         /* --device, --memory, --resume */
extern const cli_group cli_format_group;      /* --type, --range, --report */

extern const cli_usage cli_fdk_usage;

/* Parses argv[1] onwards and runs CLI_STAGE_CHECK. `extra` is NULL, or one more group, which comes
 * last. It demands no flag: a command that needs --output checks job->output. The job must not move
 * afterwards, and must be freed even after a failure. */
cone_status cli_job_parse(cli_job *job, const cli_usage *usage, const cli_group *extra, int argc,
                          char **argv, cone_error *error);

/* Runs the stages that have not run yet, up to and including `last`. */
cone_status cli_job_load_until(cli_job *job, cli_stage last, cone_error *error);

/* Runs all stages. Before any slow one, it refuses an output or a preview that is also an input. */
cone_status cli_job_load(cli_job *job, cone_error *error);

/* Loads a parsed job, reconstructs it, and writes its volume, its preview and its report. */
cone_status cli_job_run(cli_job *job, cone_error *error);

/* The options of one of the job's groups. */
void *cli_job_options(const cli_job *job, const cli_group *group);

/* Fails if `path`, which may be NULL, is a file that the job's opened scan reads. */
cone_status cli_job_check_not_input(const cli_job *job, const char *path, cone_error *error);

/* Prints the error unless `status` is CONE_OK, and returns the exit code. */
int cli_job_exit_code(const cli_job *job, cone_status status, const cone_error *error);

void cli_job_free(cli_job *job);

/* A whole command: parses a job, has `act` do its work, and returns the exit code. */
int cli_job_command(const cli_usage *usage, const cli_group *extra,
                    cone_status (*act)(cli_job *job, cone_error *error), int argc, char **argv);

#endif
