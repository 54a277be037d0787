/* The commands of the projector and the solvers. Each is `conebeam fdk` with another `method`. */
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/scan_command.h"

#define UNUSED offsetof(cli_settings, unused)
#define UNUSED_SWITCH offsetof(cli_settings, unused.given)

/* The defaults of two flags of rtksart, which are all that is supported of them. */
#define DIVISION_THRESHOLD 1e-5
#define NO_MOMENTUM 1

static cone_status refuse(const cli_flag *flag, const char *text, void *field, cone_error *error) {
  (void)text, (void)field;
  return cone_error_set(error, CONE_UNSUPPORTED, "RTK's %s are not supported", flag->value);
}

static cone_status require(double usual, const char *text, cone_error *error) {
  double value;
  CLI_TRY(cone_text_to_number(text, CONE_NUMBER_FINITE, &value, error));
  return value == usual ? CONE_OK
                        : cone_error_set(error, CONE_UNSUPPORTED,
                                         "no value but RTK's default, %g, is supported", usual);
}

static cone_status check_threshold(const cli_flag *flag, const char *text, void *field,
                                   cone_error *error) {
  (void)flag, (void)field;
  return require(DIVISION_THRESHOLD, text, error);
}

static cone_status check_momentum(const cli_flag *flag, const char *text, void *field,
                                  cone_error *error) {
  (void)flag, (void)field;
  return require(NO_MOMENTUM, text, error);
}

/* A refused flag is in no help, so the name of its value says what it is for. */
/* clang-format off */
#define PROJECTOR_FLAGS(step_letter) \
    {"step", step_letter, "MM", cli_not_negative, UNUSED, "has no effect: rays step from slice to slice"}, \
    {"attenuationmap", 0, "attenuated projectors", refuse, 0, NULL}, \
    {"sigmazero", 0, "Zeng projectors", refuse, 0, NULL}, \
    {"alphapsf", 0, "Zeng projectors", refuse, 0, NULL}, \
    {"inferiorclipimage", 0, "clipped rays", refuse, 0, NULL}, \
    {"superiorclipimage", 0, "clipped rays", refuse, 0, NULL}
#define SOLVER_FLAGS \
    PROJECTOR_FLAGS(0), \
    {"output-every", 0, "intermediate volumes", refuse, 0, NULL}, \
    {"iteration-file-name", 0, "intermediate volumes", refuse, 0, NULL}
/* clang-format on */

static const cli_flag projector_flags[] = {
    {"lowmem", 'l', NULL, cli_switch, UNUSED_SWITCH, "has no effect: the job is divided to fit"},
    PROJECTOR_FLAGS('s'),
    {0}};

static const cli_flag sart_flags[] = {SOLVER_FLAGS,
                                      {"divisionthreshold", 0, "X", check_threshold, 0, NULL},
                                      {"reset_nesterov", 0, "N", check_momentum, 0, NULL},
                                      {"windowcenter", 'c', "gating windows", refuse, 0, NULL},
                                      {"windowwidth", 'w', "gating windows", refuse, 0, NULL},
                                      {"windowshape", 's', "gating windows", refuse, 0, NULL},
                                      {0}};

static const cli_flag cg_flags[] = {
    SOLVER_FLAGS,
    {"time", 't', NULL, cli_switch, UNUSED_SWITCH, "has no effect: the report has the times"},
    {"nocudacg", 0, NULL, cli_switch, UNUSED_SWITCH,
     "has no effect: the arrays stay on the GPU if they fit"},
    {"regweights", 0, "local weights of the penalty", refuse, 0, NULL},
    {0}};

/* RTK's scripts may shorten flags, so those that its programs have are sought first. --bin is
 * among them so that it is not taken as short for --binning. */
#define RTK_FLAGS                                                                                  \
  " airthres binning component dimension direction geometry i0 idark like lowercrop multiplier"    \
  " newdirection neworigin newspacing nolineint nonneg nsort origin output path radius regexp"     \
  " size spacing spr submatch uppercrop verbose wpc config input fp bp bin "

#define COMMAND(word)                                                                              \
  .name = "conebeam " word, .method = (word), .arguments = "[SCAN_FOLDER]", .most_words = 1

#define DEFAULTS_OF(program)                                                                       \
  " A scan folder gets defaults that come from its data. With -g, -p and -r the flags and the "    \
  "defaults are those of " program "."

const cli_usage cli_project_usage = {
    COMMAND("project"),
    .summary = "Computes the line integrals through the volume --input. A scan folder gives the "
               "geometry and the detector, and the geometry is then written beside the output. "
               "With -g alone, --size, --spacing and --origin describe the detector, as in "
               "rtkforwardprojections.",
    .example = "conebeam project scan_folder -i volume.mha -o projections.mha\n"
               "conebeam project -g geometry.xml -i volume.mha -o projections.mha --size 256 "
               "--spacing 1.6",
    .released = RTK_FLAGS " lowmem step ",
    .letters = " input fp ",
    .rtk_flags = projector_flags};

const cli_usage cli_backproject_usage = {
    COMMAND("backproject"),
    .summary = "Backprojects line integrals with no filter, as rtkbackprojections does. With --bp "
               "Joseph it is the exact transpose of conebeam project.",
    .example = "conebeam backproject -g geometry.xml -p . -r projections.mha -o volume.mha "
               "--size 128 --spacing 2 --bp Joseph",
    .released = RTK_FLAGS, .rtk_flags = projector_flags};

#define SART_FLAGS                                                                                 \
  .released = RTK_FLAGS " niterations lambda positivity nprojpersubset nodisplaced ",              \
  .letters = " input fp bp niterations lambda ", .rtk_flags = sart_flags

static const cli_usage sart_usage = {
    COMMAND("sart"), SART_FLAGS,
    .summary = "Reconstructs a volume by SART with ordered subsets." DEFAULTS_OF("rtksart"),
    .example = "conebeam sart scan_folder -o volume.mha\n"
               "conebeam sart -g geometry.xml -p . -r projections.mha -o volume.mha --size 128 "
               "--spacing 2 --positivity"};

static const cli_usage sirt_usage = {
    COMMAND("sirt"), SART_FLAGS,
    .summary =
        "Reconstructs a volume by SIRT, which is SART with one subset." DEFAULTS_OF("rtksart"),
    .example = "conebeam sirt scan_folder -o volume.mha"};

#define CG_FLAGS                                                                                   \
  .released = RTK_FLAGS " niterations weights mask gamma tikhonov nodisplaced ",                   \
  .letters = " input fp bp niterations weights mask ", .rtk_flags = cg_flags

static const cli_usage cg_usage = {
    COMMAND("cg"), CG_FLAGS,
    .summary = "Reconstructs a volume by conjugate gradients." DEFAULTS_OF("rtkconjugategradient"),
    .example = "conebeam cg scan_folder -o volume.mha\n"
               "conebeam cg -g geometry.xml -p . -r projections.mha -o volume.mha --size 128 "
               "--spacing 2 -n 10 --bp Joseph"};

static const cli_usage tv_usage = {
    COMMAND("tv"), CG_FLAGS,
    .summary =
        "Reconstructs a volume with a penalty on its total variation, which suits few views, "
        "a limited arc and a low dose. The defaults come from the data, and --strength "
        "makes the result smoother or sharper.",
    .example = "conebeam tv scan_folder -o volume.mha\n"
               "conebeam tv -g geometry.xml -p . -r projections.mha -o volume.mha --size 128 "
               "--spacing 2 --strength 2"};

int cli_project_command(int argc, char **argv) {
  return cli_run_job(&cli_project_usage, NULL, argc, argv);
}

int cli_backproject_command(int argc, char **argv) {
  return cli_run_job(&cli_backproject_usage, NULL, argc, argv);
}

int cli_sart_command(int argc, char **argv) {
  return cli_run_job(&sart_usage, NULL, argc, argv);
}

int cli_sirt_command(int argc, char **argv) {
  return cli_run_job(&sirt_usage, NULL, argc, argv);
}

int cli_cg_command(int argc, char **argv) {
  return cli_run_job(&cg_usage, NULL, argc, argv);
}

int cli_tv_command(int argc, char **argv) {
  return cli_run_job(&tv_usage, NULL, argc, argv);
}
