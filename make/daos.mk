# The source conformance tests on a real container; `make test` runs them on POSIX and on a stand-in.

.PHONY: test-daos
test-daos: $(BUILD)/tests/unit-tests ## test on a real container: URI=daos://POOL/CONTAINER MOUNT=its dfuse mount
	$(if $(and $(URI),$(MOUNT)),,$(error give URI=daos://POOL/CONTAINER and MOUNT=its dfuse mount))
	DATASTAGE_TEST_SOURCE='$(URI)' DATASTAGE_TEST_MOUNT='$(MOUNT)' $< --test-case='source conformance:*'
