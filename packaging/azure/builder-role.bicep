// Lets whoever runs `burstd image` follow its operations, which belong to no resource group.
//
// The assignment's name depends on who is deploying, which only a module of its own allows.
targetScope = 'subscription'

param principalId string
param roleId string

resource reading 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (!empty(principalId)) {
  name: guid(roleId, principalId, 'builder')
  properties: {
    roleDefinitionId: roleId
    principalId: principalId
  }
}
