# The API site, built from the docstrings by `make site`. A docstring that disagrees with its signature fails the build.
site_name: gramsmith
docs_dir: docs/api
strict: true
theme: readthedocs
nav:
  - gramsmith: index.md
  - gramsmith.estimators: estimators.md
  - gramsmith.sdp: sdp.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false }
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
