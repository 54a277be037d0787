workspace(name = "conebeam")

load("//third_party:environment.bzl", "environment_repository")
load("//tools/bazel:dependencies.bzl", "conebeam_dependencies")

# All that the core needs, and all that a workspace depending on this one calls.
conebeam_dependencies(cuda = "find")

# ITK, GoogleTest and the rest, for recon/io, the tools and the tests.
environment_repository(name = "conebeam_environment")

# Bazel's built-in rules load rules_cc, which it would otherwise download.
local_repository(
    name = "rules_cc",
    path = "third_party/rules_cc",
)
