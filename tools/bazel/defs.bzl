"""How conebeam's C and C++ is compiled. The options are here, not in .bazelrc, so that they also
hold in a workspace that depends on this one."""

# For target_compatible_with: leaves a target out of a build that has no CUDA toolkit.
NEEDS_CUDA = select({
    Label("//tools/bazel:cuda"): [],
    "//conditions:default": [Label("//tools/bazel:missing_cuda_toolkit")],
})

# Optimised even in Bazel's default mode, where a reconstruction would take many times as long.
# Fused multiply-adds are asked for by name, so that every compiler and processor rounds alike.
_COPTS = [
    "-O2",
    "-fPIC",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fvisibility=hidden",
    "-Wall",
    "-Wextra",
    "-Wshadow",
]
_CONLYOPTS = ["-std=c11", "-Wpedantic", "-Wmissing-prototypes", "-Wstrict-prototypes", "-Wvla"]
_CXXOPTS = ["-std=c++17", "-Wno-missing-field-initializers"]

_TEST_COPTS = ["-O0", "-U_FORTIFY_SOURCE"]

# //tests/support compiles GoogleTest's headers once, with the options of a test.
TEST_HEADER_OPTIONS = _COPTS + _TEST_COPTS + _CXXOPTS + ["-DNDEBUG"]
_PRECOMPILED = ["-fpch-deps", "-include", "$(GENDIR)/tests/support/googletest.h"]

# Bazel names the C++ library in every link, and ITK is many libraries: keep those that are used.
_LINKOPTS = ["-Wl,--as-needed"]

def _options(copts):
    # Another workspace has another compiler, whose new warnings must not stop its build.
    is_main_workspace = native.repository_name() == "@"
    return {
        "conlyopts": _CONLYOPTS,
        "copts": _COPTS + (["-Werror"] if is_main_workspace else []) + copts,
        "cxxopts": _CXXOPTS,
        "linkstatic": True,
    }

def cone_library(name, copts = [], **kwargs):
    """A cc_library, linked whole so that a shared library keeps every public function."""
    native.cc_library(name = name, alwayslink = True, **(_options(copts) | kwargs))

def cone_binary(name, copts = [], linkopts = [], **kwargs):
    """A cc_binary."""
    native.cc_binary(name = name, linkopts = _LINKOPTS + linkopts, **(_options(copts) | kwargs))

def cone_shared_library(name, soname = None, linkopts = [], **kwargs):
    """A shared library that holds its deps. Its name is its file name, such as libcuda.so.1."""
    cone_binary(
        name = name,
        linkshared = True,
        linkopts = ["-Wl,-soname," + (soname or name)] + linkopts,
        **kwargs
    )

def cone_test_library(name, copts = [], deps = [], **kwargs):
    """Code that tests share, with GoogleTest at hand."""
    cone_library(
        name = name,
        testonly = True,
        copts = ["-O1"] + copts,
        deps = deps + [Label("//third_party:gtest")],
        **kwargs
    )

def cone_test(name, srcs = None, copts = [], deps = [], sanitizers = [], tags = [], **kwargs):
    """A GoogleTest program.

    Args:
      name: The program's name.
      srcs: By default, every .cc and .h file of the folder.
      copts: More compiler options. Without any, a test is not optimised and takes GoogleTest
        precompiled, so that it compiles quickly.
      deps: What it needs beside GoogleTest and its main().
      sanitizers: Which of "asan" and "tsan" `tools/dev test` also runs it under.
      tags: With "cpu", `tools/dev test` also runs it in a build without CUDA.
      **kwargs: Passed to cc_test.
    """
    native.cc_test(
        name = name,
        srcs = native.glob(["*.cc", "*.h"]) if srcs == None else srcs,
        deps = deps + [Label("//third_party:gtest_main"), Label("//tests/support:googletest")],
        tags = tags + sanitizers,
        **(_options(_TEST_COPTS + (copts or _PRECOMPILED)) | kwargs)
    )

def cone_pytest(name, srcs = None, data = [], **kwargs):
    """Runs pytest, from the environment, on srcs: by default every .py file of the folder."""
    srcs = native.glob(["*.py"]) if srcs == None else srcs
    native.sh_test(
        name = name,
        srcs = [Label("//tools/bazel:run_pytest.sh")],
        args = ["$(rootpath %s)" % file for file in srcs if file.endswith("_test.py")],
        data = srcs + data + [
            Label("//:pyproject.toml"),
            Label("//tests:conftest.py"),
            Label("//tests/support:program.py"),
        ],
        **kwargs
    )
