# The manual as a site, which needs no network:
#   pip install ".[docs]" && mkdocs build --strict

site_name: cobaya_smica
site_description: From multi-frequency CMB maps to cosmological parameters
site_dir: build/site
use_directory_urls: false

theme:
  name: readthedocs
  highlightjs: false  # it would come from the network
  navigation_depth: 2
extra_css: [site.css]

nav:
  - index.md
  - Getting started:
      - tutorial.md
      - published.md
      - bmodes.md
      - troubleshooting.md
  - Your data:
      - analysis.md
      - maps.md
      - filters.md
      - tables.md
      - releases.md
  - The fit:
      - models.md
      - responses.md
      - verdict.md
      - check.md
      - plots.md
  - Cosmology:
      - cobaya.md
      - sampler.md
      - emulator.md
      - campaigns.md
  - Reference:
      - method.md
      - validation.md
      - performance.md
      - formats.md
      - glossary.md
      - api.md
      - development.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

hooks: [scripts/site_hooks.py]

markdown_extensions:
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
