// Your site's values. main.bicep describes these and the other parameters.
using 'main.bicep'

param cluster = 'site'
param principalId = '00000000-0000-0000-0000-000000000000'
param sitePrefixes = ['10.1.0.0/24']
param addressSpace = '10.200.0.0/20'
param hubNetworkId = '/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/hub/providers/Microsoft.Network/virtualNetworks/hub'
param packageProxy = 'http://proxy.example.org:3128'
param adminKey = 'ssh-ed25519 AAAA...'

// Whoever deploys the template may run `burstd image`. To let another user, a group or an application do so instead:
// param imagePrincipalId = '00000000-0000-0000-0000-000000000000'

// A budget mails you about the bill. Sponsored and student subscriptions cannot have one.
// param monthlyBudget = 500
// param budgetEmails = ['hpc-help@example.org']
