"""Fixed names, labels and ports that the renderer, the service and users all rely on."""

NAMESPACE = "migwarden-system"
# The Deployment, Service, ServiceAccount, roles, PriorityClass and both webhook configurations.
SERVICE = "migwarden"
SERVICE_HOST = f"{SERVICE}.{NAMESPACE}.svc"
# Under this name, the API server records what the service writes.
FIELD_MANAGER = "migwarden-service"
TLS_SECRET = "migwarden-tls"
# The ConfigMap in which a deploy names its policy, and the one that it writes last.
POLICY_CONFIG_MAP = "migwarden-policy"
DEPLOY_CONFIG_MAP = "migwarden-deploy"
# The ConfigMap in which the replicas reserve GPUs for pods that they have admitted.
LEDGER_CONFIG_MAP = "migwarden-ledger"
DASHBOARD_CONFIG_MAP = "migwarden-dashboard"
POD_NAME_VARIABLE = "MIGWARDEN_POD"
# A namespace's ResourceQuota. Its LimitRange has the same name.
PROJECT_QUOTA = "migwarden-project"
TIER_QUOTA = "migwarden-tier"
QUOTA_NAMES = (PROJECT_QUOTA, TIER_QUOTA)

WEBHOOK_PORT = 8443
HEALTH_PORT = 8080

# The minor versions of Kubernetes 1 whose behaviour we can predict.
OLDEST_KUBERNETES = 30
NEWEST_KUBERNETES = 37

ADMISSION_GROUP = "admissionregistration.k8s.io"
DRA_GROUP = "resource.k8s.io"

NAME_LABEL = "kubernetes.io/metadata.name"
OWNER_LABEL = "app.kubernetes.io/part-of"
STAGE_LABEL = "migwarden.io/stage"
# A deploy's id, on the ConfigMap that it writes last and waits for.
DEPLOY_LABEL = "migwarden.io/deploy"
# On the ConfigMap whose dry run asks the service about a namespace.
QUESTION_LABEL = "migwarden.io/question"
WORKLOAD_TYPE_LABEL = "migwarden.io/workload-type"
CUSTOM_LIMIT_RANGE_LABEL = "resource-governance/custom-limitrange"
CUSTOM_QUOTA_LABEL = "resource-governance/custom-quota"

POLICY_ANNOTATION = "migwarden.io/policy"
CONFIG_MAP_ANNOTATION = "migwarden.io/policy-config-map"
# On a replica's pod: the version and image that it was deployed as, and the newest policy that it has loaded.
RELEASE_ANNOTATION = "migwarden.io/release"
LOADED_ANNOTATION = "migwarden.io/loaded"
# The service's answer to a deploy: which one it is about, and what became of it.
ANSWERED_ANNOTATION = "migwarden.io/answered"
OUTCOME_ANNOTATION = "migwarden.io/outcome"
LOADED, ENFORCED, FAILED = "Loaded", "Enforced", "Failed"
# On the last ConfigMap of a deploy that itself deletes what it held and the policy no longer has.
PRUNES_ANNOTATION = "migwarden.io/prunes"
# What Pulumi's state may have and the cluster has not, in JSON.
MISSING_ANNOTATION = "migwarden.io/missing"
# The first is for people. The second, in JSON, tells migwarden which values it gave the pod itself.
CHANGES_ANNOTATION = "migwarden.io/changes"
ADDED_ANNOTATION = "migwarden.io/added"
API_SERVER_CHANGES_ANNOTATION = "migwarden.io/api-server-changes"
KEEP_CPU_LIMITS_ANNOTATION = "migwarden.io/keep-cpu-limits"
NODE_POOLS_ANNOTATION = "migwarden.io/node-pools"
# Whose `perUser` a pod counts against.
PERSON_ANNOTATION = "migwarden.io/person"
# Of that annotation, no more is read. Where `perUser` is not set, anybody can write it.
LONGEST_PERSON = 256
# On a project's namespace: the keys of the labels that the policy gave it, with commas between them.
LABELS_ANNOTATION = "migwarden.io/labels"
# What a ResourceClaim counts as, in JSON.
COUNTED_ANNOTATION = "migwarden.io/counted-as"
# On the validating webhook configuration. Once it is there, a missing ledger has been lost.
LEDGER_ANNOTATION = "migwarden.io/ledger"
RENEW_ANNOTATION = "migwarden.io/renew"
SYNC_WAVE_ANNOTATION = "argocd.argoproj.io/sync-wave"
PATCH_FORCE_ANNOTATION = "pulumi.com/patchForce"

# The highest value that Kubernetes allows outside its system classes, which GKE keeps for kube-system.
SERVICE_PRIORITY = 1_000_000_000

BORROWED_CLASS = "gpu-borrowed"
# Below pods without a class, and below the -10 at which the Cluster Autoscaler stops adding nodes for a pod.
BORROWED_PRIORITY = -100
BORROWER_GRACE_SECONDS = 30
# The reason of the Event on a borrower that had to give its GPUs back.
BORROWER_EVICTED = "BorrowerEvicted"

# The metrics by project. The first is in every scrape of them, so its samples show which times have data.
PROJECTS_METRIC = "migwarden_projects"
PROJECT_METRIC_PREFIX = "migwarden_project"

ALWAYS_EXCLUDED = ("kube-system", "kube-public", "kube-node-lease", "gpu-operator", "nvidia-gpu-operator", NAMESPACE)


def non_preempting_class(name: str) -> str:
    return f"{name}-no-preempt"


def tier_class(tier: str) -> str:
    return f"tier-{tier}"
