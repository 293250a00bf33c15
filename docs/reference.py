"""Build the reference of the public names from their docstrings: python docs/reference.py FOLDER"""

import inspect
import sys
from pathlib import Path

import pdoc
import pdoc.doc
import pdoc.doc_pyi
import pdoc.render
import streamgeo_drivers

import streamgeo
import streamgeo.stream


def public(package):
    """List a package and those that it exports, and load their names, which are lazy."""
    members = [getattr(package, name) for name in getattr(package, "__all__", ())]
    inner = (public(member) for member in members if inspect.ismodule(member))
    return [package, *(module for modules in inner for module in modules)]


def main(folder):
    # The stubs only list the exports, and pdoc would take their lack of docstrings for ours.
    pdoc.doc_pyi.include_typeinfo_from_stub_files = lambda module: None
    pdoc.render.configure(docformat="google", show_source=False)
    modules = {
        module.__name__: pdoc.doc.Module(module)
        for module in [*public(streamgeo), *public(streamgeo.stream), streamgeo_drivers]
    }
    pages = {
        f"{name.replace('.', '/')}.html": pdoc.render.html_module(module, modules)
        for name, module in modules.items()
    }
    pages["index.html"] = pdoc.render.html_index(modules)
    pages["search.js"] = pdoc.render.search_index(modules)
    for name, text in pages.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
