site_name: gazezoo
use_directory_urls: false  # So that the site opens from a folder.
exclude_docs: "*.py"
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]
extra_css: [site.css]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/exports.py]
            docstring_style: google
            docstring_options: {warnings: false}
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            show_bases: false
            show_root_toc_entry: false
            show_source: false
nav:
  - Contents: index.md
  - Tutorials:
      - tutorials/think-aloud.md
      - tutorials/experts.md
      - tutorials/regions.md
      - tutorials/two-by-two.md
      - tutorials/hmm.md
      - tutorials/compose.md
  - How to, for a lab:
      - how-to/phases.md
      - how-to/compare.md
      - how-to/strategies.md
      - how-to/gaze-and-speech.md
      - how-to/expertise.md
      - how-to/predict-a-label.md
      - how-to/saved-runs.md
      - how-to/questions.md
      - how-to/coming-from.md
  - How to, for a modeller:
      - how-to/fit-any-model.md
      - how-to/add-a-model.md
      - how-to/families-and-moves.md
      - how-to/test-a-sampler.md
      - how-to/numpyro.md
      - how-to/devices.md
  - Explanation:
      - explanation/model.md
      - explanation/samplers.md
      - explanation/methods.md
      - explanation/validation.md
      - explanation/speed.md
      - explanation/papers.md
      - explanation/architecture.md
  - Reference:
      - reference/formats.md
      - reference/detection.md
      - reference/results.md
      - reference/figures.md
      - reference/settings.md
      - reference/zoo.md
      - reference/families.md
      - reference/kernels.md
      - reference/messages.md
      - reference/rvm.md
      - reference/histogram-study.md
      - reference/departures.md
      - reference/storage.md
  - The zoo:
      - zoo/hmm.md
      - zoo/hsmm.md
      - zoo/glm-hmm.md
      - zoo/sticky-hmm.md
      - zoo/infinite-hmm.md
      - zoo/nested-hmm.md
      - zoo/dp-mixture.md
      - zoo/hdp-topics.md
      - zoo/phase-hmm.md
  - Python reference:
      - gazezoo: reference/api/gazezoo.md
      - gazezoo.features: reference/api/features.md
      - gazezoo.models: reference/api/models.md
      - gazezoo.models.toolkit: reference/api/toolkit.md
      - gazezoo.inference: reference/api/inference.md
      - gazezoo.inference.testing: reference/api/testing.md
      - gazezoo.plots: reference/api/plots.md
