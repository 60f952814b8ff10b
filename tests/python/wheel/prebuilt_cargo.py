#!/usr/bin/env python3
"""Stands in for Cargo, so that maturin packs the binary at SLUICE_BIN and compiles nothing."""

import json
import os
import shutil
import subprocess
import sys

cargo = shutil.which("cargo")
if sys.argv[1] != "rustc":
    os.execv(cargo, [cargo, *sys.argv[1:]])

metadata = subprocess.run([cargo, "metadata", "--format-version=1", "--no-deps"], capture_output=True, check=True)
package = next(it for it in json.loads(metadata.stdout)["packages"] if it["name"] == "sluice")
artifact = {
    "reason": "compiler-artifact",
    "package_id": package["id"],
    "manifest_path": package["manifest_path"],
    "target": next(target for target in package["targets"] if target["kind"] == ["bin"]),
    "profile": {"opt_level": "0", "debuginfo": 0, "debug_assertions": True, "overflow_checks": True, "test": False},
    "features": [],
    "filenames": [os.environ["SLUICE_BIN"]],
    "executable": os.environ["SLUICE_BIN"],
    "fresh": True,
}
print(json.dumps(artifact))
print(json.dumps({"reason": "build-finished", "success": True}))
