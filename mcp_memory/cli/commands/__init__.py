"""One module for each command, or for a few that belong together."""

# Each command, in the order of --help, as module.function.
COMMANDS = {
    "install": "install.install",
    "uninstall": "install.uninstall",
    "doctor": "doctor.doctor",
    "serve": "serve.serve",
    "status": "engines.status",
    "stop": "engines.stop",
    "ui": "ui.ui",
    "add": "adding.add",
    "search": "finding.search",
    "list": "finding.list_",
    "show": "finding.show",
    "delete": "forgetting.delete",
    "forget": "forgetting.forget",
    "preferences": "preferences.preferences",
    "context": "context.context",
    "hook": "hook.hook",
    "events": "events.events",
    "stats": "stats.stats",
    "import": "transfer.import_",
    "export": "transfer.export",
    "reembed": "transfer.reembed",
    "keys": "keys.keys",
    "completion": "completion.completion",
}
