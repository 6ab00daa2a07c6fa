# What the tests of the packages, the image and the DaemonSet need.

TEST_PACKAGES += buildah crun e2fsprogs systemd-container
# It bundles Kubernetes' published schemas. The tests name the oldest and the newest in this release.
KUBERNETES_VALIDATE := kubernetes-validate==1.37.0
SCHEMA_TOOLS = $(BUILD)/tools/kubernetes-validate

.PHONY: setup-schemas

setup-dev: setup-schemas

setup-schemas:
	@test -x $(SCHEMA_TOOLS)/bin/kubernetes-validate || { $(call apt_install,python3-venv ca-certificates) && \
		$(PYTHON) -m venv $(SCHEMA_TOOLS) && $(SCHEMA_TOOLS)/bin/pip install -q $(KUBERNETES_VALIDATE); }
