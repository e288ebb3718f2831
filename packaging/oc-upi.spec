# Packages the tree that build-artifacts has staged.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global _build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm
%global _buildhost localhost
%global _binary_payload w6.xzdio
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1

Name: oc-upi
Version: %{package_version}
Release: 1
Summary: Prepares user-provisioned OpenShift installs from one cluster file
License: Apache-2.0
AutoReqProv: no
Recommends: ca-certificates

%description
Generates install-config.yaml, manifests, Ignition, ISOs and the DNS, load
balancer, PXE or Terraform files for a user-provisioned OpenShift cluster,
deploys it, and mirrors releases and operators across air gaps.

%install
cp -a '%{staged_root}/.' '%{buildroot}'

%files
/usr/bin/oc-upi
/usr/share/bash-completion/completions/oc-upi
/usr/share/fish/vendor_completions.d/oc-upi.fish
/usr/share/zsh/site-functions/_oc-upi
/usr/share/oc-upi
%doc /usr/share/man/man1/oc-upi*
%doc /usr/share/doc/oc-upi
