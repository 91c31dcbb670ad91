# What Debian lacks comes from conda-forge, into a cache that clones share: TensorFlow, the judge
# of `make conformance` and `make bench`, and the checkers of `make lint`.

CONDA ?= $(firstword $(shell command -v micromamba; command -v mamba; command -v conda; true))
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tfsidecar
TF_PREFIX ?= $(CACHE)/tensorflow-2.19.1
LINT_PREFIX ?= $(CACHE)/tools
TF_PYTHON := $(TF_PREFIX)/bin/python

conda_create = $(or $(CONDA),$(error install micromamba, mamba or conda to fetch $(1))) \
	create -y -q -p $(1) --override-channels -c conda-forge

# Build 55, with protobuf 6.33, misses keys of parsed maps at random, such as device_count's.
$(TF_PYTHON):
	$(call conda_create,$(TF_PREFIX)) 'tensorflow=2.19.1=cpu_py312*_54' \
		'libtensorflow_cc=2.19.1=cpu*_54' pytest pytest-xdist

$(LINT_PREFIX)/bin/ruff:
	$(call conda_create,$(LINT_PREFIX)) ruff mypy grpcurl
