site_name: adasgd-jax
theme:
  font: false
  features: [content.code.copy, navigation.sections]
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  # Formulas become MathML when the site is built, so it needs no script from elsewhere.
  - l2m4m:LaTeX2MathMLExtension
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
nav:
  - index.md
  - Train:
      - tutorial.md
      - from-adamw.md
      - libraries.md
      - how-to/fine-tune.md
      - how-to/fit-a-model.md
      - how-to/batch-statistics.md
      - how-to/compose.md
      - how-to/devices.md
      - how-to/orbax.md
      - diagnostics.md
  - Study:
      - sweeps.md
      - rule.md
      - classic.md
      - theory.md
      - results.md
      - gallery.md
      - departures.md
  - Measurements:
      - benchmark.md
      - networks.md
      - robustness.md
      - speed.md
  - Reference:
      - api.md
      - api-theory.md
      - contributing.md
