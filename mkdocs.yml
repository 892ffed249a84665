# `make docs` gathers the pages in output/site-source, and then runs MkDocs.
site_name: keras-cen
docs_dir: output/site-source
site_dir: output/site
use_directory_urls: false
theme:
  name: readthedocs
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - README.md
  - Start:
      - docs/concepts.md
      - docs/estimators.md
      - docs/mixed.md
      - docs/survival.md
      - docs/pretrained.md
      - docs/from-lime.md
  - Tutorials on real data:
      - notebooks/3-table.md
      - notebooks/8-rentals.md
      - notebooks/4-survival.md
      - notebooks/2-text.md
      - notebooks/1-images.md
      - notebooks/5-lime.md
      - notebooks/6-spurious.md
      - notebooks/7-sequences.md
  - How to:
      - docs/explanations.md
      - docs/explorer.md
      - docs/effects.md
      - docs/acting.md
      - docs/trust.md
      - docs/datasets.md
  - Build your own network:
      - docs/dense.md
      - docs/pooling.md
      - docs/encoders.md
      - docs/sequences.md
  - Method:
      - docs/method-layers.md
      - docs/method.md
      - docs/method-checks.md
      - docs/survival-crf.md
  - Benchmarks:
      - docs/benchmarks.md
      - docs/benchmarks-layers.md
      - docs/benchmarks-tables.md
      - docs/benchmarks-explanations.md
      - docs/benchmarks-paper.md
  - Reference:
      - docs/reference.md
      - API: reference/cen.html
  - docs/contributing.md
  - CHANGELOG.md
