# Installation and packages.

PREFIX ?= /usr/local

root = $(DESTDIR)$(PREFIX)
names := $(notdir $(programs))
man_dir := share/man/man1
completion_dir := share/bash-completion/completions
doc_dir := share/doc/datastage
documents := $(wildcard README.md CHANGELOG.md docs/*.* docs/*/*.* slurm/*)
release := datastage-$(VERSION)

.PHONY: install uninstall dist deb

install: all ## install under PREFIX, by default /usr/local; DESTDIR is honoured
	set -e; for name in $(names); do \
	  install -D $(bin)/$$name '$(root)'/bin/$$name; \
	  page=$$($(bin)/$$name --man-page); completion=$$($(bin)/$$name --bash-completion); \
	  printf '%s\n' "$$page" | install -D -m 644 /dev/stdin '$(root)'/$(man_dir)/$$name.1; \
	  printf '%s\n' "$$completion" | install -D -m 644 /dev/stdin '$(root)'/$(completion_dir)/$$name; \
	done
	set -e; for file in $(documents); do install -D -m 644 $$file '$(root)'/$(doc_dir)/$$file; done
	@echo 'installed $(names) in $(root)/bin'

uninstall: ## remove what install put under PREFIX
	for name in $(names); do \
	  rm -f '$(root)'/bin/$$name '$(root)'/$(man_dir)/$$name.1 '$(root)'/$(completion_dir)/$$name; done
	rm -rf '$(root)'/$(doc_dir)

dist: ## pack the source as build/datastage-VERSION.tar.gz
	mkdir -p $(BUILD)
	tar -czf $(BUILD)/$(release).tar.gz --transform 's,^,$(release)/,S' --sort=name --owner=0 --group=0 \
	  --exclude=__pycache__ $(wildcard Makefile *.md .ci .clang-* .flake8 .gitignore) \
	  bindpcie docs include make packaging slurm src tests
	@echo wrote $(BUILD)/$(release).tar.gz

# Built from the source archive, with Debian's own compiler flags and default MPI.
deb_tree := $(BUILD)/deb/$(release)
build_depends = $(shell awk '$$1 ~ /^(build|mpicxx)$$/ { printf ", %s", $$2 }' make/packages)
export DEBFULLNAME ?= Local build
export DEBEMAIL ?= root@localhost

deb: dist ## install what is missing, and build the Debian package in build/deb
	@$(setup) deb
	rm -rf $(BUILD)/deb
	mkdir $(BUILD)/deb
	tar -xzf $(BUILD)/$(release).tar.gz -C $(BUILD)/deb
	cp -r packaging/debian $(deb_tree)
	sed -i -e 's/@VERSION@/$(VERSION)/; s/@BUILD_DEPENDS@/$(build_depends)/' -e "s/@DATE@/$$(date -R)/" \
	  -e "s/@MAINTAINER@/$$DEBFULLNAME <$$DEBEMAIL>/" $(deb_tree)/debian/control $(deb_tree)/debian/changelog
	cd $(deb_tree) && env -u MAKEFLAGS -u BUILD dpkg-buildpackage --build=binary --no-sign
