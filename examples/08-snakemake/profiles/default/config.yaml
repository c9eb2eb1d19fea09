executor: slurm
jobs: 4

default-resources:
  slurm_partition: local
  slurm_account: onprem
  runtime: 5
  mem_mb: 500

set-resources:
  split: &azure
    slurm_partition: eus-test
    slurm_account: azr_test
  count: *azure

# These jobs take seconds. Leave both lines out for real work.
seconds-between-status-checks: 3
slurm-init-seconds-before-status-checks: 3
