// Tells VS Code how to start `cuwhy dap`, which does all the rest.
const vscode = require("vscode");

function createDebugAdapterDescriptor(session) {
  const path = vscode.workspace.getConfiguration("cuwhy", session.workspaceFolder).get("path");
  return new vscode.DebugAdapterExecutable(path, ["dap"]);
}

// With no launch.json, F5 gives an empty configuration, which stands for the open file.
function resolveDebugConfiguration(folder, given) {
  const cwd = folder ? folder.uri.fsPath : "${fileDirname}";
  return { type: "cuwhy", request: "launch", name: "cuwhy: this file", program: "${file}", cwd, ...given };
}

exports.activate = (context) => {
  context.subscriptions.push(
    vscode.debug.registerDebugAdapterDescriptorFactory("cuwhy", { createDebugAdapterDescriptor }),
    vscode.debug.registerDebugConfigurationProvider("cuwhy", { resolveDebugConfiguration }),
  );
};
