# A regular package, or the `tests` that flow_matching installs would hide this folder.
