"""Sphinx settings. Build with `sphinx-build -b html doc doc/_build/html`."""

import skensemble

project = "skensemble"
copyright = "2027, the skensemble developers"
release = skensemble.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]
default_role = "code"
autodoc_typehints = "none"
numpydoc_show_class_members = False

html_theme = "furo"
html_title = f"skensemble {release}"

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "download_all_examples": False,
    "write_computation_times": False,
}


# scikit-learn's inherited docstrings refer to its own manual.
suppress_warnings = ["ref.ref", "ref.term"]


def skip_scikit_learns_plumbing(app, what, name, obj, skip, options):
    return True if name.endswith("_request") or name == "get_metadata_routing" else None


def setup(app):
    app.connect("autodoc-skip-member", skip_scikit_learns_plumbing)
