"""Runs clang-tidy on each source file with the options that it is compiled with.

The output group `tidy/PATH` checks the file at PATH.
"""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

# clang takes the C and C++ libraries from the environment's GCC, as the build does.
_COMMAND = """
tidy=$1 compiler=$2 report=$3 source=$4
shift 4
"$tidy" --quiet "$source" -- "$@" -w \
  --sysroot="$("$compiler" -print-sysroot)" \
  --gcc-install-dir="$(dirname "$("$compiler" -print-libgcc-file-name)")" > "$report" 2>&1 ||
  { grep -v ' generated\\.$' "$report"; exit 1; }
"""

def _check(ctx, source, context):
    attributes = ctx.rule.attr
    report = ctx.actions.declare_file("_tidy/%s/%s.txt" % (ctx.label.name, source.short_path))
    arguments = ctx.actions.args()
    arguments.add_all([ctx.file._tidy, find_cpp_toolchain(ctx).compiler_executable, report, source])
    arguments.add_all([
        ctx.expand_make_variables("copts", option, {})
        for option in attributes.copts
        if option != "-fpch-deps"  # which only GCC has
    ])
    arguments.add_all(attributes.conlyopts if source.extension == "c" else attributes.cxxopts)
    arguments.add_all(context.defines.to_list() + attributes.local_defines, format_each = "-D%s")
    arguments.add_all(context.quote_includes, before_each = "-iquote")
    arguments.add_all(context.includes, before_each = "-I")
    arguments.add_all(context.system_includes, before_each = "-isystem")
    ctx.actions.run_shell(
        command = _COMMAND,
        arguments = [arguments],
        inputs = depset([source, ctx.file._tidy] + ctx.files._configs, transitive = [context.headers]),
        outputs = [report],
        mnemonic = "ClangTidy",
        progress_message = "Linting " + source.short_path,
        use_default_shell_env = True,
    )
    return report

def _clang_tidy_impl(target, ctx):
    if ctx.rule.kind not in ["cc_binary", "cc_library", "cc_test"]:
        return []
    hidden = getattr(ctx.rule.attr, "implementation_deps", [])
    context = cc_common.merge_compilation_contexts(
        compilation_contexts = [each[CcInfo].compilation_context for each in [target] + hidden],
    )
    groups = {
        "tidy/" + source.short_path: [_check(ctx, source, context)]
        for source in ctx.rule.files.srcs
        if source.is_source and source.extension in ["c", "cc"]
    }
    return [OutputGroupInfo(**groups)]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {
        "_configs": attr.label_list(default = ["//:.clang-tidy"], allow_files = True),
        "_tidy": attr.label(
            default = "@conebeam_environment//:bin/clang-tidy",
            allow_single_file = True,
        ),
    },
    toolchains = use_cpp_toolchain(),
)
