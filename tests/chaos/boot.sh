# boot.sh BOOT_ID_FILE resident|cron CICADA: a node's first process. The node dies with it.

mount --bind "$1" /proc/sys/kernel/random/boot_id || exit
while :; do
    if [ "$2" = resident ]; then
        LD_PRELOAD=$CHAOS_FAKETIME "$3" run_agent
        sleep 1
    else
        LD_PRELOAD=$CHAOS_FAKETIME "$3" exec_server_schedules &
        sleep 5 # Cron's minute, shortened.
    fi
done
