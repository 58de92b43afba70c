/** Saves files and closes tabs, which the protocol gives the server no way to do. */
import * as vscode from "vscode";
import { plainText } from "./plainText";
import type { Chore } from "./protocol";

/** Saves those of the files that have unsaved edits. */
export async function save(files: string[]): Promise<void> {
  const unsaved: string[] = [];
  for (const document of files.map(openDocument)) {
    // `isDirty` is false after an edit that came while the file was being saved. Saving a clean file writes nothing.
    if (document && !(await document.save())) {
      unsaved.push(vscode.workspace.asRelativePath(document.uri));
    }
  }
  if (unsaved.length > 0) {
    void vscode.window.showWarningMessage(plainText(`Save before you build: ${unsaved.join(", ")}`));
  }
}

function isFile(uri: vscode.Uri, file: string): boolean {
  return uri.toString() === vscode.Uri.parse(file).toString();
}

function openDocument(file: string): vscode.TextDocument | undefined {
  return vscode.workspace.textDocuments.find(({ uri }) => isFile(uri, file));
}

export class Chores {
  /** The documents whose last edit was an undo or a redo. */
  private readonly undone = new WeakSet<vscode.TextDocument>();

  notice({ document, contentChanges, reason }: vscode.TextDocumentChangeEvent): void {
    if (reason !== undefined) {
      this.undone.add(document);
    } else if (contentChanges.length > 0) {
      this.undone.delete(document);
    }
  }

  async run({ action, uri }: Chore): Promise<void> {
    const document = openDocument(uri);
    if (action === "close") {
      const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
      const shows = (tab: vscode.Tab): boolean => tab.input instanceof vscode.TabInputText && isFile(tab.input.uri, uri);
      await vscode.window.tabGroups.close(tabs.filter((tab) => shows(tab) && !tab.isDirty), true);
    } else if (action === "save" || (document && this.undone.has(document))) {
      await save([uri]);
    }
  }
}
