"""What tfbackend stores: where each thing lives, and the records, locks and environments kept there."""
