"""What stands between the policy and the wheels."""
