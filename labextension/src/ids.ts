export const PLUGIN_ID = 'jupyter-kerneldoctor:plugin';
export const PANEL_ID = 'kerneldoctor-panel';

export const CommandIDs = {
  open: 'kerneldoctor:open',
  showIncident: 'kerneldoctor:show-incident',
  showActivity: 'kerneldoctor:show-activity',
  goToCell: 'kerneldoctor:go-to-cell',
  restoreVariables: 'kerneldoctor:restore-variables',
  restoreHeldBack: 'kerneldoctor:restore-held-back',
  discardVariables: 'kerneldoctor:discard-variables',
  restartAndKeep: 'kerneldoctor:restart-and-keep-variables',
  turnOffGuard: 'kerneldoctor:turn-off-memory-guard',
  turnOnGuard: 'kerneldoctor:turn-on-memory-guard',
  copyReport: 'kerneldoctor:copy-report',
  downloadScript: 'kerneldoctor:download-script',
  deleteIncident: 'kerneldoctor:delete-incident',
  markAllSeen: 'kerneldoctor:mark-all-seen',
  explainLog: 'kerneldoctor:explain-log'
} as const;
