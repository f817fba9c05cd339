name: eval-workbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - pytorch-cpu
  - pip:
      - -e .[lab,local,slides,speech]
