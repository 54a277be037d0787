"""Compiles CUDA device code to a fatbin that is embedded in the library."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load("@conebeam_cuda//:toolkit.bzl", "CUDA_ROOT")
load(":defs.bzl", "NEEDS_CUDA", "cone_library")

_SettingInfo = provider("The value of a build setting.", fields = ["value"])

def _setting_impl(ctx):
    return [_SettingInfo(value = ctx.build_setting_value)]

architectures_flag = rule(_setting_impl, build_setting = config.string_list(flag = True))
toolkit_setting = rule(_setting_impl, build_setting = config.bool())

# The instruction sets that kernels tell apart by __CUDA_ARCH__. A GPU's code is assembled from the
# PTX of the latest one that it has, so the slow C++ front end runs once for each of these.
_INSTRUCTION_SETS = [75, 80, 90]

def _instruction_set(architecture):
    return max([known for known in _INSTRUCTION_SETS if known <= architecture] or [architecture])

def _gencode(architectures):
    targets = {}
    for architecture in architectures:
        targets.setdefault(_instruction_set(architecture), []).append("sm_%d" % architecture)

    # For GPUs later than any listed, whose driver compiles the PTX.
    latest = max(targets)
    targets[latest].append("compute_%d" % latest)
    return [
        "-gencode=arch=compute_%d,code=[%s]" % (virtual, ",".join(codes))
        for virtual, codes in targets.items()
    ]

def _compile(ctx, fatbin):
    toolchain = find_cpp_toolchain(ctx)
    headers = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])
    context = headers.compilation_context
    architectures = sorted([int(name) for name in ctx.attr._architectures[_SettingInfo].value])

    arguments = ctx.actions.args()
    arguments.add_all(["--fatbin", "-std=c++17", "-O3", "--Werror=all-warnings"])

    # With nvcc 12 this is LZ4. Any --compress-mode but speed is zstd, which needs a 12.4 driver.
    arguments.add("-Xfatbin", "-compress-all")
    arguments.add("-ccbin", toolchain.compiler_executable)
    arguments.add_all(_gencode(architectures))
    arguments.add("-I" + (ctx.label.workspace_root or "."))
    for folders in [context.includes, context.system_includes]:
        arguments.add_all(folders, format_each = "-I%s")
    arguments.add_all(context.defines, format_each = "-D%s")
    arguments.add_all(ctx.attr.copts)
    arguments.add_all([ctx.file.src, "-o", fatbin])
    ctx.actions.run(
        executable = CUDA_ROOT + "/bin/nvcc",
        arguments = [arguments],
        inputs = depset(
            [ctx.file.src] + ctx.files.hdrs + ctx.files._toolkit_version,
            transitive = [context.headers, toolchain.all_files],
        ),
        outputs = [fatbin],
        mnemonic = "CudaCompile",
        progress_message = "Compiling " + ctx.file.src.short_path,
        use_default_shell_env = True,
    )

# The driver reads a fatbin's header in 64-bit words, hence the alignment.
_EMBED = """set -e
{
  echo "#include <stddef.h>"
  echo "extern const unsigned char $2[] __attribute__((aligned(16)));"
  "$1" --const --name "$2" "$3"
  echo "const size_t $2_size = sizeof $2;"
} > "$4"
"""

def _fatbin_source_impl(ctx):
    fatbin = ctx.actions.declare_file(ctx.attr.symbol + ".fatbin")
    source = ctx.actions.declare_file(ctx.attr.symbol + ".c")
    _compile(ctx, fatbin)
    ctx.actions.run_shell(
        command = _EMBED,
        arguments = [CUDA_ROOT + "/bin/bin2c", ctx.attr.symbol, fatbin.path, source.path],
        inputs = [fatbin],
        outputs = [source],
        mnemonic = "CudaEmbed",
    )
    return [DefaultInfo(files = depset([source]))]

_fatbin_source = rule(
    implementation = _fatbin_source_impl,
    attrs = {
        "copts": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "hdrs": attr.label_list(allow_files = [".h", ".cuh"]),
        "src": attr.label(allow_single_file = [".cu"], mandatory = True),
        "symbol": attr.string(mandatory = True),
        "_architectures": attr.label(default = "//tools/bazel:cuda_architectures"),
        # Bazel does not track nvcc. With this input, another toolkit compiles the kernels anew.
        "_toolkit_version": attr.label(default = "@conebeam_cuda//:version", allow_files = True),
    },
    toolchains = use_cpp_toolchain(),
)

def cone_fatbin(name, src, symbol, hdrs = [], deps = [], copts = [], **kwargs):
    """A library that defines `const unsigned char SYMBOL[]` and `const size_t SYMBOL_size`.

    Args:
      name: The library's name.
      src: One .cu file, whose compressed fatbin the array holds.
      symbol: The array's name.
      hdrs: Headers that src includes.
      deps: Libraries whose headers src includes. They are not linked.
      copts: More options for nvcc.
      **kwargs: Passed to the library.
    """
    _fatbin_source(
        name = name + "_source",
        src = src,
        symbol = symbol,
        hdrs = hdrs,
        deps = deps,
        copts = copts,
        target_compatible_with = NEEDS_CUDA,
    )
    cone_library(name = name, srcs = [name + "_source"], **kwargs)
