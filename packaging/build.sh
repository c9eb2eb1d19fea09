#!/bin/bash
# Packages the programs that cargo has built: build.sh PROGRAMS OUT [deb] [rpm]
# Both formats are made from one staged tree for each package, so they hold the same files.
set -euo pipefail
umask 022
mkdir -p "$2"
programs=$(realpath "$1") out=$(realpath "$2")
shift 2
[ $# -gt 0 ] || set -- deb rpm
cd "$(dirname "$0")/.."

version=$("$programs/burstd" --version | cut -d' ' -f2)
licence=$(sed -n 's/^license = "\(.*\)"/\1/p' Cargo.toml)
packager=${PACKAGER:-azburst <root@localhost>}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

put() { install -D -m "${3:-644}" "$1" "$tree/$2"; }
put_folder() { mkdir -p "$tree/$2" && cp -r --no-preserve=ownership "$1" "$tree/$2/"; }
put_tool() {
    put "packaging/tools/$1.sh" "usr/sbin/$1" 755
    put "packaging/man/$1.8" "usr/share/man/man8/$1.8"
    gzip -9n "$tree/usr/share/man/man8/$1.8"
}
put_binary() { put "$programs/$1" "$2" 755 && strip "$tree/$2"; }
put_program() {
    put_binary "$1" "usr/bin/$1"
    "$programs/$1" --write-manual "$tree/usr/share"
    gzip -9n "$tree"/usr/share/man/man1/*.1
}

# Fills $tree, and sets the summary, the units, and what it needs: of ours, on Debian, and on Red Hat.
stage() {
    units='' ours='' on_debian='' on_red_hat='' where_it_exists=''
    case $name in
    azsync)
        summary="Copies a home to and from Azure, and never loses a file"
        on_debian=openssh-client on_red_hat=openssh-clients
        put_program azsync
        ;;
    azburst-login)
        summary="Azure queues for Slurm: the plugin, the mover and azjob, for login nodes"
        units='azjob-web.service azburst-mover.service' ours=azsync on_debian=iproute2 on_red_hat=iproute
        # Only the later Red Hat releases have it apart from openssh-clients.
        where_it_exists=openssh-keysign
        put_program azjob
        put_binary libspank_azburst.so usr/lib/azburst/spank_azburst.so
        put packaging/plugstack.conf usr/lib/azburst/plugstack.conf
        put_tool azburst-connect
        put packaging/ssh/ssh_config usr/share/azburst/ssh_config
        put_folder examples usr/share/azburst
        put_folder docs usr/share/azburst
        put CHANGELOG.md usr/share/azburst/CHANGELOG.md
        ;;
    azburst-controller)
        summary="Azure queues for Slurm: burstd, for the controller"
        units=burstd.service ours=azburst-login on_debian=ca-certificates on_red_hat=ca-certificates
        put_program burstd
        for example in ./*.example; do put "$example" "usr/share/azburst/$example"; done
        put_folder packaging/azure usr/share/azburst
        ;;
    azburst-node)
        summary="Azure queues for Slurm: burst-node, for the machines' image"
        ours=azburst-login on_debian=passwd on_red_hat=shadow-utils
        put_program burst-node
        # No hook starts or stops these: an image is made, and never upgraded in place.
        for unit in burst-node.service azburst-{munged,slurmd,early,rebooted}.service azburst-booted.target; do
            put "packaging/systemd/$unit" "usr/lib/systemd/system/$unit"
        done
        put packaging/sysctl.conf usr/lib/sysctl.d/60-azburst.conf
        put_tool azburst-image
        ;;
    azburst-files)
        summary="Azure queues for Slurm: the set-up of the file server in Azure"
        units='azburst-files-expire.service azburst-files-accounts.service' ours=azsync on_debian=openssh-server on_red_hat=openssh-server
        put_tool azburst-files
        put packaging/ssh/sshd_config usr/share/azburst/sshd_config
        ;;
    esac
    for unit in $units; do put "packaging/systemd/$unit" "usr/lib/systemd/system/$unit"; done
    put LICENSE "usr/share/doc/$name/copyright"
    chmod -R u+w,go-w,a+rX "$tree"
}

hook() { cat packaging/hooks.sh && echo "$1"; }

# The newest symbol version that the package's programs use. rpm works this out by itself.
glibc() {
    find "$tree/usr" -type f \( -path '*/bin/*' -o -name '*.so' \) -exec readelf -V {} + |
        sed -n 's/.*Name: GLIBC_\([0-9.]*\).*/\1/p' | sort -V | tail -n1
}

make_deb() {
    local oldest needs=${on_debian// /, } architecture
    oldest=$(glibc) architecture=$(dpkg --print-architecture)
    needs="${ours:+$ours (= $version), }${oldest:+libc6 (>= $oldest), libgcc-s1, }$needs"
    mkdir "$tree/DEBIAN"
    cat >"$tree/DEBIAN/control" <<END
Package: $name
Version: $version
Architecture: $architecture
Maintainer: $packager
Installed-Size: $(du -sk "$tree/usr" | cut -f1)
Depends: ${needs%, }
Section: admin
Priority: optional
Description: $summary
END
    if [ -n "$units" ]; then
        hook "[ \"\$1\" != configure ] || after_install $units" >"$tree/DEBIAN/postinst"
        hook "[ \"\$1\" != remove ] || before_removal $units" >"$tree/DEBIAN/prerm"
        chmod 755 "$tree"/DEBIAN/p*
    fi
    (cd "$tree" && find usr -type f -exec md5sum {} + >DEBIAN/md5sums)
    dpkg-deb --root-owner-group -Zgzip -z3 --build "$tree" "$out/${name}_${version}_$architecture.deb" >/dev/null
    rm -r "$tree/DEBIAN"
}

make_rpm() {
    {
        printf '%s\n' "Name: $name" "Version: $version" "Release: 1" "Summary: $summary" "License: $licence" \
            "Packager: $packager" "Requires: ${ours:+$ours = $version-1} $on_red_hat" \
            "${where_it_exists:+Recommends: $where_it_exists}" \
            "%description" "$summary." "%install" "cp -a '$tree/usr' %{buildroot}/"
        if [ -n "$units" ]; then
            echo %post && hook "after_install $units"
            echo %preun && hook "[ \"\$1\" != 0 ] || before_removal $units"
        fi
        echo %files
        find "$tree" -type d \( -path '*/azburst' -o -path '*/azburst/*' -o -path "*/doc/$name" \) \
            -path "$tree/usr/*" -printf '%%dir "/%P"\n' -o ! -type d -printf '"/%P"\n'
    } >"$work/$name.spec"
    # The programs are stripped already, and an example's interpreter is no need of the package's.
    rpmbuild -bb --quiet "$work/$name.spec" --define "_topdir $work/rpm" --define "_rpmdir $out" \
        --define '_rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm' --define '_binary_payload w3.gzdio' \
        --define '__os_install_post %{nil}' --define 'debug_package %{nil}' --define '_build_id_links none' \
        --define '__requires_exclude_from ^/usr/share/' --define '__provides_exclude_from ^/usr/lib/azburst/'
}

for name in azsync azburst-login azburst-controller azburst-node azburst-files; do
    tree=$work/$name
    stage
    for format; do
        case $format in
        deb) make_deb ;;
        rpm) make_rpm ;;
        *) echo "build.sh: $format is neither deb nor rpm" >&2 && exit 2 ;;
        esac
    done
done
ls "$out"
