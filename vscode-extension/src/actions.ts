/**
 * Makes code actions outlast their list. VS Code frees the arguments of their commands once it has a
 * newer list, which it asks for a moment after the cursor has moved, even if an action is under way.
 */
import * as vscode from "vscode";
import { plainText } from "./plainText";

/** Far more than one menu holds, and than VS Code asks for while one is open. */
const KEPT = 200;

export class Actions implements vscode.Disposable {
  private readonly commands: vscode.Disposable[] = [];
  private count = 0;

  /** Gives the action a command of its own, which needs no arguments. */
  bind(action: vscode.CodeAction, document: vscode.TextDocument, version: number): void {
    const { title, edit, command } = action;
    const id = `kernlift.action.${String(++this.count)}`;
    const run = async (): Promise<void> => {
      if (edit && !(document.version === version && (await vscode.workspace.applyEdit(edit)))) {
        void vscode.window.showWarningMessage(plainText(`The file has changed. Ask for "${title}" again.`));
      } else if (command) {
        await vscode.commands.executeCommand(command.command, ...((command.arguments ?? []) as unknown[]));
      }
    };
    this.commands.push(vscode.commands.registerCommand(id, run));
    if (this.commands.length > KEPT) {
      this.commands.shift()?.dispose();
    }
    action.edit = undefined;
    action.command = { title, command: id };
  }

  dispose(): void {
    vscode.Disposable.from(...this.commands).dispose();
  }
}
