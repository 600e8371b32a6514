#!/usr/bin/env bash
# Runs as root in the guest of scripts/test-guest, beside fdotap.deb and the program `app`, which is
# tests/programs/recorded.c. The file `only` selects checks.
#
# It changes the whole machine, so it refuses to run anywhere else.
if [[ $(</proc/cmdline) != *systemd.unit=checks.service* ]]; then
    echo "checks.sh: this is not the guest of scripts/test-guest" >&2
    exit 2
fi

app=$PWD/app
as_nobody=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
drop_ins=/etc/systemd/system/fdotap.service.d
second_cpu=/sys/devices/system/cpu/cpu1/online
# fdotap finds a CPU within two seconds, so the program works on it for longer.
past_discovery_ms=4000
for_the_emulator=(--max-pause 100000 --overhead 50)

set_paranoid() {
    echo "$1" >/proc/sys/kernel/perf_event_paranoid
}

# Usage: expect_profile MODE INPUT...
expect_profile() {
    fdotap merge -o all.rec "${@:2}"
    fdotap report --json all.rec >report.json
    grep -E '"(lookahead\.|samples)' report.json | tr -d ' \n'
    grep -E "^ *\"mode\": \"$1\"" report.json
    fdotap convert all.rec --binary "$app" --bolt app.fdata
    if [[ $1 == timer ]]; then
        grep -m1 '^1 in_main ' app.fdata
    else
        grep -m1 -E '^1 in_main \S+ 1 in_main ' app.fdata
    fi
}

# Usage: expect_refusal TEXT COMMAND...
expect_refusal() {
    local status=0
    "${@:2}" 2>said || status=$?
    cat said
    ((status == 1))
    grep -F "$1" said
}

# Starts `fdotap record ARGUMENT...`, and returns once it samples.
start_recorder() {
    fdotap record "$@" 2>said &
    recorder=$!
    until grep -s 'recording in' said; do
        kill -0 "$recorder"
        sleep 0.2
    done
}

stop_recorder() {
    kill "$recorder"
    wait "$recorder"
    cat said
}

expect_service_profile() {
    systemctl daemon-reload
    systemctl start fdotap
    until journalctl -b -u fdotap --grep 'recording in' --since "$started"; do
        systemctl is-active fdotap
        sleep 0.5
    done
    "$app" spin 1500
    systemctl stop fdotap
    test "$(systemctl show --value -p Result fdotap)" = success
    mv /var/lib/fdotap/recordings/*.rec .
    expect_profile lookahead ./*.rec
}

the_package_installs() {
    dpkg -i "${app%/*}/fdotap.deb"
    fdotap --version
}

debians_default_level_asks_for_sys_admin() {
    test "$debians_level" = 3
    local record=(fdotap record --mode timer -- "$app" spin 200)
    expect_refusal CAP_SYS_ADMIN "${as_nobody[@]}" "${record[@]}"
    expect_refusal CAP_SYS_ADMIN "${as_nobody[@]}" --{inh,ambient}-caps=+perfmon "${record[@]}"
    "${as_nobody[@]}" --{inh,ambient}-caps=+sys_admin "${record[@]}"
    expect_profile timer fdotap.rec
}

the_unit_records_by_lookahead_as_shipped() {
    expect_service_profile
}

the_unit_needs_no_sys_admin_at_level_2() {
    set_paranoid 2
    printf '%s\n' '[Service]' {AmbientCapabilities,CapabilityBoundingSet}='~CAP_SYS_ADMIN' \
        >$drop_ins/less.conf
    expect_service_profile
    systemctl show --value -p AmbientCapabilities fdotap | grep -v cap_sys_admin
}

the_unit_records_with_its_drop_in() {
    sed 's/redis-server/app/' /usr/share/doc/fdotap/fdotap-lookahead.conf \
        >$drop_ins/lookahead.conf
    expect_service_profile
}

an_ordinary_user_records_by_lookahead() {
    set_paranoid 2
    "${as_nobody[@]}" fdotap record -- "$app" spin 500
    expect_profile lookahead fdotap.rec
}

doctor_names_that_mode() {
    set_paranoid 2
    "${as_nobody[@]}" fdotap doctor | tee findings
    grep 'works here, in lookahead mode' findings
}

# The kernel allows just enough for the first set of rings at its full size.
rings_share_scarce_locked_memory() {
    set_paranoid 2
    echo 260 >/proc/sys/kernel/perf_event_mlock_kb
    prlimit --memlock=0 "${as_nobody[@]}" fdotap record --mode timer -- "$app" spin 200
    expect_profile timer fdotap.rec
}

# Usage: record_a_cpu_that_comes_back MODE TARGET...
record_a_cpu_that_comes_back() {
    start_recorder --mode "$@"
    echo 0 >$second_cpu
    echo 1 >$second_cpu
    systemd-run --scope --slice=work taskset -c 1 "$app" spin $past_discovery_ms
    stop_recorder
    expect_profile "$1" fdotap.rec
}

the_timer_follows_a_cpu_that_comes_back() {
    record_a_cpu_that_comes_back timer -a
}

lookahead_follows_a_cpu_that_comes_back() {
    systemctl start work.slice
    record_a_cpu_that_comes_back lookahead --cgroup work.slice "${for_the_emulator[@]}"
}

# Usage: record_a_cpu_that_appears MODE OPTION...
record_a_cpu_that_appears() {
    echo 0 >$second_cpu
    fdotap record --mode "$@" -- \
        sh -c "echo 1 >$second_cpu; exec taskset -c 1 $app spin $past_discovery_ms"
    expect_profile "$1" fdotap.rec
}

the_timer_follows_a_command_to_a_new_cpu() {
    record_a_cpu_that_appears timer
}

lookahead_follows_a_command_to_a_new_cpu() {
    record_a_cpu_that_appears lookahead "${for_the_emulator[@]}"
}

# Runs a check in a new folder, until its first failing command, and restores the machine.
check() {
    [[ $1 =~ ${only-} ]] || return 0
    local folder status
    folder=$(mktemp -d -p "$PWD")
    chmod 777 "$folder"
    mkdir $drop_ins
    started=$(date '+%F %T.%6N')
    (
        cd "$folder" || exit
        set -ex -o pipefail
        "$1"
    ) >log 2>&1
    status=$?
    if ((status == 0)); then
        echo "PASS ${1//_/ }"
    else
        echo "FAIL ${1//_/ }"
        { tail -n 40 log && journalctl -q -u fdotap --since "$started"; } | sed 's/^/    /'
    fi
    systemctl -q stop fdotap 2>/dev/null
    rm -r $drop_ins
    set_paranoid "$debians_level"
    echo "$debians_mlock_kb" >/proc/sys/kernel/perf_event_mlock_kb
    [[ ! -e $second_cpu ]] || echo 1 >$second_cpu
}

debians_level=$(</proc/sys/kernel/perf_event_paranoid)
debians_mlock_kb=$(</proc/sys/kernel/perf_event_mlock_kb)
uname -srv
check the_package_installs
only=$(<only)
if [[ $(</proc/cmdline) == *checks=one_cpu* ]]; then
    check debians_default_level_asks_for_sys_admin
    check the_unit_records_by_lookahead_as_shipped
    check the_unit_needs_no_sys_admin_at_level_2
    check the_unit_records_with_its_drop_in
    check an_ordinary_user_records_by_lookahead
    check doctor_names_that_mode
else
    check rings_share_scarce_locked_memory
    check the_timer_follows_a_cpu_that_comes_back
    check lookahead_follows_a_cpu_that_comes_back
    check the_timer_follows_a_command_to_a_new_cpu
    check lookahead_follows_a_command_to_a_new_cpu
fi
echo END
