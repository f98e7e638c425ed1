load("@python_version_repo//:py_version.bzl", "CAPABILITIES")

cc_library(
    name = "kernel",
    srcs = ["kernel.cc"],
    hdrs = ["kernel.h"],
    copts = select({
        "@bazel_tools//src/conditions:windows": [],
        "//conditions:default": ["-ftree-vectorize"],
    }),
)

cc_library(
    name = "options",
    srcs = ["options.cc"],
    hdrs = ["options.h"],
    local_defines = ["MINITF_CAPABILITIES='\"%s\"'" % CAPABILITIES],
    deps = select({
        "//third_party/openmp:wanted": ["//third_party/openmp"],
        "//conditions:default": [],
    }),
)

cc_binary(
    name = "_core.so",
    srcs = ["module.cc"],
    linkopts = select({
        "@bazel_tools//src/conditions:darwin": ["-Wl,-undefined,dynamic_lookup"],
        "//conditions:default": [],
    }),
    linkshared = True,
    deps = [
        ":kernel",
        ":options",
        "@python_version_repo//:headers",
    ],
)

filegroup(
    name = "package",
    srcs = glob(["*.py"]) + [":_core.so"],
    visibility = ["//visibility:public"],
)
