"""Show in the Python reference what a package exports lazily, which its `__init__.pyi` lists."""

import griffe


class LazyExports(griffe.Extension):
    def on_package(self, *, pkg, **_):
        for module in (pkg, pkg["features"], pkg["models"], pkg["plots"]):
            own = (name for name, one in module.members.items() if one.is_alias and "._" in one.target_path)
            module.exports = sorted(own)
