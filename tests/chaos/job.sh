# job.sh SLOT SECONDS FAILURES: testifies, sleeps, and fails on the first FAILURES attempts.
# SLOT is `one` for the fleet, `node` for one on each node, or `none` if runs may overlap.
# CHAOS_LIMITS has NAME:MAX_RUNS for each limit that it needs.

testify() {
    read -r now _ </proc/uptime # One clock for all nodes, out of faketime's reach.
    echo "$1 $CICADA_RUN_ID $CICADA_SCHEDULE_ID $CHAOS_NODE $CICADA_SCHEDULED_FOR" \
        "$CICADA_ATTEMPT $now $2 $inputs" >>"$CHAOS_FOLDER/witness"
}

testify start 0
if [ "$1" != none ]; then
    slot=0
    [ "$1" = one ] || slot=$CHAOS_NODE
    # The kernel holds this until the whole job is dead, however it dies.
    exec 9>>"$CHAOS_FOLDER/slots/$CICADA_SCHEDULE_ID.$slot"
    flock --nonblock --conflict-exit-code 75 9
    [ $? != 75 ] || testify overlap 0
fi
# A limit has a lock for each run that it allows. Every job tries them in the same order, so it finds
# them all taken only if there are too many jobs at once.
descriptor=3
for limit in $CHAOS_LIMITS; do
    place=${limit#*:}
    while [ "$place" != 0 ]; do
        eval "exec $descriptor>>\"\$CHAOS_FOLDER/slots/\$limit.\$place\""
        flock --nonblock --conflict-exit-code 75 $descriptor
        [ $? = 75 ] || break
        place=$((place - 1))
    done
    [ "$place" != 0 ] || testify over_limit 0
    descriptor=$((descriptor + 1))
done
[ "$2" = 0 ] || sleep "$2" || exit
code=$((CICADA_ATTEMPT > $3 ? 0 : 10 + CICADA_ATTEMPT))
testify end $code
exit $code
