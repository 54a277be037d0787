"""The macros that a workspace calls to depend on conebeam."""

load("//third_party:cuda.bzl", "cuda_repository")
load("//third_party:environment.bzl", "environment_repository")

def conebeam_dependencies(cuda):
    """Declares what @conebeam//:conebeam needs beyond a C compiler.

    Args:
      cuda: The absolute path of a CUDA toolkit; "find", to take $CUDA_HOME, $CUDA_PATH, the nvcc on
        $PATH or /usr/local/cuda, in that order; or "none", to build for the CPU alone. A toolkit
        that is not there is an error. `--repo_env=CONEBEAM_CUDA=...` overrides this argument.
    """
    cuda_repository(name = "conebeam_cuda", cuda = cuda)

def conebeam_io_dependencies(prefix):
    """Declares what @conebeam//:conebeam_io needs besides: ITK and the file formats' libraries.

    Args:
      prefix: The absolute path of an environment that was made from conebeam's environment.yml.
    """
    environment_repository(name = "conebeam_environment", prefix = prefix)
