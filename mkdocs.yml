site_name: tensorkit
site_description: Typed tensors with PyTorch's names and semantics
# So that the pages also open from disk.
use_directory_urls: false

hooks:
  - tools/docs/hooks.py

# The hook adds the reference.
nav:
  - Home: index.md
  - getting-started.md
  - dtypes.md
  - typing.md
  - shapes.md
  - gradients.md
  - training.md
  - scientific.md
  - jagged.md
  - compile.md
  - porting.md
  - pytorch-names.md
  - files.md
  - interop.md
  - devices.md
  - dask.md
  - performance.md
  - architecture.md

theme:
  name: material
  font: false  # Fetches nothing.
  features: [content.code.copy, navigation.indexes, navigation.footer, search.highlight, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: indigo
      toggle: {icon: material/weather-night, name: Switch to dark}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: indigo
      toggle: {icon: material/weather-sunny, name: Switch to light}

extra_css: [assets/style.css]
plugins: [search]

markdown_extensions:
  - admonition
  - attr_list
  - md_in_html
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
