"""The loop that claims runs, hands them to the keeper and reports them."""
