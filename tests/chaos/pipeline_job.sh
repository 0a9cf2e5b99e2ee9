# pipeline_job.sh SLOT SECONDS: job.sh for a member of a pipeline. It leaves its tick and its run as
# its result, testifies to its inputs, and at some ticks fails once or on every attempt.

echo "$CICADA_SCHEDULE_ID=$CICADA_SCHEDULED_FOR,$CICADA_RUN_ID" >"$CICADA_RESULT_FILE"
inputs=$(env | sed -n 's/^CICADA_INPUT_//p' | tr '\n' ' ')
luck=$(echo "$CICADA_SCHEDULE_ID $CICADA_SCHEDULED_FOR" | cksum)
case $((${luck% *} % 10)) in
0) failures=9 ;;
1) failures=1 ;;
*) failures=0 ;;
esac
set -- "$1" "$2" $failures
. "${0%/*}/job.sh"
