/** The server's messages quote the user's code, and the default handlers would render links in it. */
import * as vscode from "vscode";
import {
  type LanguageClient,
  type MessageActionItem,
  MessageType,
  ShowMessageNotification,
  ShowMessageRequest,
  type ShowMessageRequestParams,
} from "vscode-languageclient/node";
import { plainText } from "./plainText";

async function show({ type, message, actions = [] }: ShowMessageRequestParams): Promise<MessageActionItem | null> {
  if (type === MessageType.Error) {
    return (await vscode.window.showErrorMessage(plainText(message), ...actions)) ?? null;
  }
  if (type === MessageType.Warning) {
    return (await vscode.window.showWarningMessage(plainText(message), ...actions)) ?? null;
  }
  if (actions.length === 0) {
    void vscode.window.showInformationMessage(plainText(message));
    return null;
  }
  // A quick pick shows `$(name)` as an icon, unless it is escaped.
  const items = actions.map((action) => ({ label: action.title.replaceAll("$(", "\\$("), action }));
  return (await vscode.window.showQuickPick(items, { title: message, ignoreFocusOut: true }))?.action ?? null;
}

export function showMessagesOf(client: LanguageClient): void {
  client.onNotification(ShowMessageNotification.type, (params) => void show(params));
  client.onRequest(ShowMessageRequest.type, show);
}
