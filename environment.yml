# conda env create -f environment.yml, from the root of the checkout
name: mixlab
channels:
  - conda-forge
dependencies:
  - python=3.12
  - ipywidgets
  - joblib
  - jupyterlab
  - matplotlib-base
  - numpy>=2.0
  - openpyxl
  - pandas>=2.2
  - papermill
  - pyarrow
  - pytorch>=2.6
  - scikit-learn
  - scipy=1.18
  - seaborn-base
  - statsmodels
  - transformers>=5.27
  - pip
  - pip:
      - chardet>=7.8
      - pyloudnorm
      - .
