site_name: lidjax
site_description: Intrinsic dimension, and measures of how hard a graph is to learn, in JAX.
use_directory_urls: false  # The built site then also works from a folder, with no server.
exclude_docs: |
  /hooks.py
  __pycache__/
hooks: [docs/hooks.py]
watch: [README.md, lidjax]

nav:
  - Home: index.md
  - Guides:
      - Measure a graph: measuring.md
      - Forecast a model's score: forecast.md
      - Read your own data: data.md
      - The dimension of embeddings: dimension.md
      - The layers of a network: networks.md
      - Outliers and scikit-learn: outliers.md
      - Compare models on your own graph: study.md
      - Train and sweep: training.md
      - The default recipe: defaults.md
      - Tuned configs: tuned.md
      - Models and the trainer: models.md
      - In your own JAX code: kernels.md
      - Batches of graphs and of clouds: batches.md
      - Large graphs and many devices: scale.md
      - Coming from scikit-dimension: scikit-dimension.md
  - Reference:
      - The measures: measures.md
      - Estimators: estimators.md
      - The neighbour search: search.md
      - Findings:
          - Summary and method: findings.md
          - The LID paper: findings-lid.md
          - The CS-GNN paper: findings-csgnn.md
          - Our own studies: findings-own.md
      - Speed: speed.md
      - Architecture: architecture.md
  - API:
      - What is public: api.md
      - lidjax: api/lidjax.md
      - lidjax.models: api/models.md
      - lidjax.training: api/training.md
      - lidjax.sklearn: api/sklearn.md

validation:
  nav:
    omitted_files: warn
  links:
    anchors: warn
    unrecognized_links: warn

theme:
  name: material
  font: false  # The site loads nothing from elsewhere.
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: ["docs/hooks.py:FenceExamples"]
            docstring_section_style: list
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            filters: ["!^_"]
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
