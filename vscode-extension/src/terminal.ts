import * as fs from "node:fs/promises";
import * as os from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";

/**
 * Runs a shell script as a task, and waits for its end. It goes through a file, since VS Code would
 * replace `${...}` in a task's own words, and these hold the user's names.
 */
export async function runInTerminal(script: string, cancellation: vscode.CancellationToken): Promise<void> {
  const folder = await fs.mkdtemp(path.join(os.tmpdir(), "kernlift-"));
  const listeners: vscode.Disposable[] = [];
  try {
    const file = path.join(folder, "run.sh");
    await fs.writeFile(file, script);
    const command = new vscode.ProcessExecution("sh", [file], { cwd: folder });
    const task = new vscode.Task({ type: "kernlift" }, vscode.TaskScope.Workspace, "Build and Run", "kernlift", command);
    task.presentationOptions = { echo: false, clear: true, showReuseMessage: false };
    const ended = new Promise<void>((resolve) => {
      const listener = vscode.tasks.onDidEndTask(({ execution }) => {
        if (execution.task.definition.type === "kernlift") {
          resolve();
        }
      });
      listeners.push(listener);
    });
    const execution = await vscode.tasks.executeTask(task);
    listeners.push(cancellation.onCancellationRequested(execution.terminate.bind(execution)));
    await ended;
  } finally {
    vscode.Disposable.from(...listeners).dispose();
    await fs.rm(folder, { recursive: true, force: true });
  }
}
