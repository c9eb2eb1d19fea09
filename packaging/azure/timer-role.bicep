// The timer's role in the machines' resource group.
//
// A timer that is made again has a new identity, and Azure refuses to change an assignment's. So the name must depend on
// the identity, which only a module of its own allows.

param principalId string
param roleId string

resource deleting 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(resourceGroup().id, roleId, principalId)
  properties: {
    roleDefinitionId: roleId
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
}
