"""Why a pod or workload is not running, from what the role `edit` can read in its namespace."""
